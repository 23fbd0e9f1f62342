"""Measurements of quality and speed. Run a module from the checkout: python -m benchmarks.NAME --help."""
