"""What the product remembers and promises."""
