"""Trains the post-filter: `examples` from drawn scenes, the `model` with its `recurrence`, and the `losses`."""
