"""The two papers' experiments, rerun on public data."""
