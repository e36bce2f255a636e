"""Where state lives: tables under migrations, and blobs."""
