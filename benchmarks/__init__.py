"""Measures a webhook sender from the outside. Run `python -m benchmarks --help`."""
