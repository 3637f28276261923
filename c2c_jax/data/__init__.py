"""Utterances, spans, tokens and templates."""
