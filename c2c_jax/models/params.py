"""Flat parameter dictionaries."""

from typing import Any

from flax import traverse_util
from jaxtyping import Array

FlatParams = dict[str, Array]
"""Parameters by path, such as "backbone/block_0/qkv/kernel". Flat, so that `|` joins two sets."""


def unflatten_params(weights: FlatParams) -> Any:
    """Returns `weights` as the nested tree that Flax modules take."""
    return traverse_util.unflatten_dict(weights, sep="/")


def flatten_params(params: Any) -> FlatParams:
    """The inverse of `unflatten_params`."""
    return dict(traverse_util.flatten_dict(params, sep="/"))
