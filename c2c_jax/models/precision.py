"""Mixed precision. A layer multiplies in the dtype of its kernel, so only weights are cast.

The residual stream, norms, softmaxes and losses stay in float32.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32

from c2c_jax.distributed.compilation import DeterministicJit
from c2c_jax.distributed.mesh import Hardware
from c2c_jax.models.params import FlatParams


def cast_weights(weights: FlatParams, precision: str) -> FlatParams:
    """Casts the matrices in `weights` to `precision`. Token embeddings get a cast copy as head."""
    if precision == "float32":
        return weights
    cast = {
        path: array.astype(precision) if array.ndim > 1 and not path.endswith("tokens") else array
        for path, array in weights.items()
    }
    for path in filter(lambda path: path.endswith("tokens"), weights):
        # A softmax is invariant to the mean row, which in GPT-2 causes most of the rounding error.
        head_path = path.removesuffix("tokens") + "head"
        head = weights.get(head_path, weights[path])
        cast[head_path] = (head - jax.lax.stop_gradient(head.mean(axis=0))).astype(precision)
    return cast


_cast_weights_jit = DeterministicJit(cast_weights, static_argnums=1)


def put_for_inference(
    weights: Iterable[tuple[str, Any]], hardware: Hardware, precision: str
) -> FlatParams:
    """Replicates `weights` on `hardware` in `precision`, one by one to limit the peak memory."""
    params, tables = FlatParams(), FlatParams()
    for path, array in weights:
        if path.endswith(("tokens", "head")):
            tables[path] = hardware.replicate(array)
        else:
            params |= hardware.replicate(cast_weights({path: array}, precision))
    # In float32 the cast would only copy the tables.
    return params | (tables if precision == "float32" else _cast_weights_jit(tables, precision))


def einsum(subscripts: str, left: Array, right: Array) -> Array:
    """`jnp.einsum`. A CPU multiplies bfloat16 natively only if the result is float32."""
    if left.dtype == jnp.float32:
        return jnp.einsum(subscripts, left, right)
    return jax.lax.platform_dependent(  # type: ignore[no-any-return]
        cpu=lambda: einsum_float32(subscripts, left, right).astype(left.dtype),
        default=lambda: jnp.einsum(subscripts, left, right),
    )


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def einsum_float32(subscripts: str, left: Array, right: Array) -> Float32[Array, "..."]:
    """An einsum with a float32 result, for the input of a softmax."""
    return jnp.einsum(subscripts, left, right, preferred_element_type=jnp.float32)


@partial(einsum_float32.defjvp, symbolic_zeros=True)
def _einsum_float32_jvp(subscripts: str, operands: Any, tangents: Any) -> tuple[Array, Array]:
    """Autodiff would multiply a float32 gradient by the operands, at a fraction of the speed."""
    (left, right), zero = operands, jax.custom_derivatives.SymbolicZero
    terms = [
        jnp.einsum(subscripts, *pair)
        for pair in ((tangents[0], right), (left, tangents[1]))
        if not any(isinstance(factor, zero) for factor in pair)
    ]
    return einsum_float32(subscripts, left, right), sum(terms[1:], terms[0]).astype(jnp.float32)
