"""Trains the post-filter: `examples` from drawn scenes, the `model` in PyTorch, and its `losses`."""
