"""`jax.jit` for the outermost steps, whose results must be the same in every run."""

from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from types import MethodType
from typing import Any

import jax

# By default a GPU reduces in any order, and autotunes its kernels, which also slows compilation.
_GPU_OPTIONS = {"xla_gpu_deterministic_ops": True, "xla_gpu_enable_triton_gemm": False}


class DeterministicJit:
    """Queries the backend on first use, since `jax.distributed.initialize` must precede that."""

    def __init__(self, function: Callable[..., Any], **options: Any):
        update_wrapper(self, function)
        self._jit = partial(jax.jit, function, **options)

    @cached_property
    def jitted(self) -> Any:
        return self._jit(compiler_options=_GPU_OPTIONS if jax.default_backend() == "gpu" else None)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.jitted(*args, **kwargs)

    def __get__(self, instance: Any, owner: Any) -> Callable[..., Any]:
        return self if instance is None else MethodType(self, instance)


def deterministic_jit(**options: Any) -> Callable[[Callable[..., Any]], DeterministicJit]:
    """A decorator that takes the options of `jax.jit`."""
    return partial(DeterministicJit, **options)
