"""The augmentation pipeline, its stages and its work directory."""
