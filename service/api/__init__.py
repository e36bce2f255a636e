"""The HTTP interface. A route parses, calls one operation and replies."""
