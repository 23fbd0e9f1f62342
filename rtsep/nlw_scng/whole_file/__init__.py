"""Band-wise NLW-SCNG with a whole clip at hand."""
