"""Reading and writing: audio, events and the report."""
