"""The user's review of generated examples, kept in the work directory. See docs/review.md."""

from c2c_jax.augmentation.review.review import Review

__all__ = ["Review"]
