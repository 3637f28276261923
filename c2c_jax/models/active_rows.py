"""Matrix products that skip inactive rows, such as padding and finished hypotheses.

Shapes are static, so the active rows are gathered into the smallest of a few fixed sizes. Only the
product is compiled for each size, which costs far less than compiling the whole model for each.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Float32

from c2c_jax.models.precision import einsum_float32

_SIZE_COUNT = 4
# Below these, a product is too cheap to repay the gathers and their compilation.
_MIN_KERNEL_SIZE, _MIN_ROW_STEP = 2**18, 8


def can_skip_rows(kernel: Array) -> bool:
    """Whether skipping rows is faster for `kernel`. On an accelerator a branch stalls the host."""
    return kernel.size >= _MIN_KERNEL_SIZE and jax.default_backend() == "cpu"


def multiply_active_rows(
    inputs: Float[Array, "*rows width"],
    kernel: Float[Array, "_ _"],
    active: Bool[Array, "*rows"],
    kernel_axes: str = "df",
) -> Float32[Array, "*rows features"]:
    """Returns `inputs @ kernel`, with unspecified finite values in rows that are not `active`.

    `kernel_axes` is "fd" for a transposed kernel. Under `vmap`, the rows of the whole batch are
    gathered together.
    """
    return _make_product(f"...d,{kernel_axes}->...f")(inputs, kernel, active)


@cache
def _make_product(subscripts: str) -> Callable[[Array, Array, Array], Array]:
    multiply = partial(einsum_float32, subscripts)

    @jax.custom_batching.custom_vmap
    def product(inputs: Array, kernel: Array, active: Array) -> Array:
        rows = inputs.reshape(active.size, -1)
        return _switch_on_row_count(multiply, rows, kernel, active.ravel()).reshape(
            *active.shape, -1
        )

    @product.def_vmap
    def batch_product(
        size: int, is_batched: Sequence[bool], inputs: Array, kernel: Array, active: Array
    ) -> tuple[Array, bool]:
        inputs = inputs if is_batched[0] else jax.lax.broadcast(inputs, (size,))
        if is_batched[1]:
            return jax.vmap(multiply)(inputs, kernel), True
        return product(inputs, kernel, jnp.broadcast_to(active, inputs.shape[:-1])), True

    # `custom_vmap` has no reverse mode, so derivatives use the dense product.
    differentiable = jax.custom_jvp(product)
    differentiable.defjvp(lambda primals, tangents: jax.jvp(multiply, primals[:2], tangents[:2]))
    return differentiable


def _switch_on_row_count(
    multiply: Callable[[Array, Array], Array],
    rows: Float[Array, "rows width"],
    kernel: Float[Array, "_ _"],
    active: Bool[Array, " rows"],
) -> Float32[Array, "rows features"]:
    row_step = max(-(-len(rows) // _SIZE_COUNT), _MIN_ROW_STEP)
    counts = jnp.cumsum(active)
    order = jnp.argsort(~active, stable=True)

    def multiply_first(size: int) -> Array:
        outputs = multiply(rows.at[order[:size]].get(mode="promise_in_bounds"), kernel)
        return outputs.at[jnp.maximum(counts - 1, 0)].get(mode="promise_in_bounds")

    branches = [partial(multiply_first, size) for size in range(row_step, len(rows), row_step)]
    return jax.lax.switch(  # type: ignore[no-any-return]
        (counts[-1] - 1) // row_step, [*branches, lambda: multiply(rows, kernel)]
    )
