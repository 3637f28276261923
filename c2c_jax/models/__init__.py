"""Flax modules, vocabularies and the pretrained checkpoint loader."""
