"""The training state and gradient clipping of the generator and the tagger."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import optax

from c2c_jax.models.params import FlatParams


class TrainState(NamedTuple):
    """Snapshots store these field names."""

    trained: FlatParams
    optimiser: optax.OptState


def clip_by_global_norm(norm: float) -> optax.GradientTransformation:
    """Clips gradients to `norm`. XLA fuses this into Adam, while optax's takes a separate pass."""

    def scale_down(gradients: Any, _: Any) -> Any:
        return optax.tree.scale(jnp.minimum(norm / optax.tree.norm(gradients), 1), gradients)

    return optax.stateless(scale_down)
