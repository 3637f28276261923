"""Infers the type of each slot, and generates new values of that type."""

from c2c_jax.augmentation.slot_types.inference import SlotType, infer_slot_types
from c2c_jax.augmentation.slot_types.overrides import TypeOverride, split_supplied_values

__all__ = ["SlotType", "TypeOverride", "infer_slot_types", "split_supplied_values"]
