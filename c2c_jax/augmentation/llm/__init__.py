"""Utterances and slot values from a chat model: pasted into a file, or from an endpoint."""
