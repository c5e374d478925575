"""The crash test: `python -m benchmarks.crashes --help`."""
