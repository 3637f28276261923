"""A model-written demo set, read as `demo:train` and `demo:test`."""
