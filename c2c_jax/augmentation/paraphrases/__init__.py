"""New wordings with new words, written by a frozen language model and checked by an encoder."""
