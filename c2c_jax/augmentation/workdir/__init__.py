"""Work directories: trained generators that need neither their input nor the hub again."""

from c2c_jax.augmentation.workdir.directory import Workdir

__all__ = ["Workdir"]
