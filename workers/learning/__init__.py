"""Active learning: arrays in, arrays out, with no I/O and no framework."""
