"""The `nextbatch` command."""
