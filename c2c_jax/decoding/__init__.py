"""Sampling and beam search as pure functions. docs/decoding.md describes the public API."""

from typing import TYPE_CHECKING, Any

from c2c_jax.decoding.decoder import Decoder, DecodingCache
from c2c_jax.decoding.processors import MinP, Temperature
from c2c_jax.decoding.requests import Request
from c2c_jax.decoding.search import LogitProcessor, SearchState, Sequences
from c2c_jax.decoding.strategies import BeamSearch, Logits, Sampling, Strategy

if TYPE_CHECKING:
    from c2c_jax.augmentation.generator import Generator

__all__ = [
    "BeamSearch",
    "Decoder",
    "DecodingCache",
    "Generator",
    "LogitProcessor",
    "Logits",
    "MinP",
    "Request",
    "Sampling",
    "SearchState",
    "Sequences",
    "Strategy",
    "Temperature",
]


def __getattr__(name: str) -> Any:
    # `Generator` reads a work directory, so it is defined in a higher layer and imported lazily.
    if name == "Generator":
        from c2c_jax.augmentation.generator import Generator

        return Generator
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
