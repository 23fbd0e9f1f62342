"""The post-filter: `examples` from drawn scenes, the `model` with its `recurrence`, the `losses`, and `training`."""
