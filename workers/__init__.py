"""What takes time: reading, encoding, selecting and training."""
