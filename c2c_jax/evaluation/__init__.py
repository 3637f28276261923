"""Compares taggers trained with and without new utterances."""
