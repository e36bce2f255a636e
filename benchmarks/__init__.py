"""Commands that measure Nextbatch. Each runs as `python -m benchmarks.NAME`."""
