"""The compiled training step. It trains several folds at once, each on its own clusters."""

from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh, NamedSharding
from jaxtyping import Array, Float, Int, PRNGKeyArray

from c2c_jax.distributed import sharding
from c2c_jax.distributed.compilation import deterministic_jit
from c2c_jax.models.cluster2cluster import Cluster2Cluster
from c2c_jax.models.packing import PackedCluster
from c2c_jax.models.params import FlatParams, unflatten_params
from c2c_jax.models.precision import cast_weights
from c2c_jax.training.losses import Losses, compute_cluster_losses
from c2c_jax.training.optimizer import TrainState, clip_by_global_norm


class Batch(NamedTuple):
    """The input of one update, or along leading axes that of several folds and updates."""

    clusters: PackedCluster
    learning_rate: Float[Array, "*updates"]
    seeds: Int[Array, "*updates clusters"]
    """For dropout. One per cluster, so that the number of devices changes nothing."""


@dataclass(frozen=True)
class Trainer:
    """The static arguments of the training step."""

    model: Cluster2Cluster
    shapes: tuple[tuple[int, int], ...]
    """The (tokens, targets) sizes that rows are cropped to, so that little padding is computed."""
    used_ids: tuple[int, ...]
    """The sorted token ids that occur in the rows."""
    daa_weight: float
    dor_weight: float
    weight_decay: float
    clip_norm: float
    mesh: Mesh
    """From `sharding.make_grid_mesh`."""
    precision: str = "float32"
    shard_weights: bool = False

    @property
    def optimizer(self) -> optax.GradientTransformation:
        """AdamW without its learning rate, which comes with each batch."""
        return optax.chain(
            clip_by_global_norm(self.clip_norm),
            optax.scale_by_adam(),
            optax.add_decayed_weights(
                self.weight_decay,
                mask=lambda weights: {p: not p.endswith(("/bias", "/scale")) for p in weights},
            ),
        )

    def get_weight_sharding(self, weight: Any, by_fold: bool = False) -> NamedSharding:
        """For a `weight`, its gradient or its moments. With `by_fold`, the first axis is folds."""
        axes = (
            sharding.choose_weight_axes(weight.shape[by_fold:], self.mesh)
            if self.shard_weights
            else []
        )
        return sharding.make_sharding(self.mesh, *[sharding.MODEL_AXIS] * by_fold, *axes)

    def put_weights(self, tree: Any, by_fold: bool = False) -> Any:
        return jax.tree.map(
            lambda w: sharding.put_sharded(w, self.get_weight_sharding(w, by_fold)), tree
        )

    def constrain_sharding(self, tree: Any, by_fold: bool = False) -> Any:
        shardings = jax.tree.map(partial(self.get_weight_sharding, by_fold=by_fold), tree)
        return jax.lax.with_sharding_constraint(tree, shardings)

    @deterministic_jit(static_argnums=(0, 2))
    def init_states(self, trained: FlatParams, fold_count: int) -> TrainState:
        """Gives each fold a copy of `trained` and a fresh optimizer state."""
        state = TrainState(trained, self.optimizer.init(trained))
        copies = jax.tree.map(
            lambda array: jnp.broadcast_to(array, (fold_count, *array.shape)), state
        )
        return self.constrain_sharding(copies, by_fold=True)  # type: ignore[no-any-return]

    @deterministic_jit(static_argnums=0)
    def select_fold(self, trained: FlatParams, fold: int) -> FlatParams:
        return self.constrain_sharding(jax.tree.map(itemgetter(fold), trained))  # type: ignore[no-any-return]

    def compute_loss(
        self, trained: FlatParams, frozen: FlatParams, clusters: PackedCluster, keys: PRNGKeyArray
    ) -> tuple[Float[Array, ""], Losses]:
        weights = cast_weights(frozen | trained, self.precision)
        if self.shard_weights:
            # Gather the weights. Unconstrained, the compiler would reshard the activations.
            weights = jax.lax.with_sharding_constraint(weights, sharding.make_sharding(self.mesh))
        variables = {"params": unflatten_params(weights)}

        def compute_predictions(cluster: PackedCluster, key: PRNGKeyArray) -> Any:
            used_ids = jnp.array(self.used_ids)
            return self.model.apply(variables, cluster, self.daa_weight, True, used_ids, rngs=key)

        losses = compute_cluster_losses(
            jax.vmap(compute_predictions)(clusters, keys), clusters.decoder_positions
        )
        return losses.compute_total(self.dor_weight), losses

    def apply_update(
        self, state: TrainState, frozen: FlatParams, batch: Batch, shape_index: Int[Array, ""]
    ) -> tuple[TrainState, Losses]:
        """One update of one fold. `shape_index` selects which of `shapes` to crop to."""
        keys = jax.vmap(jax.random.key)(batch.seeds)

        def compute_gradients(shape: tuple[int, int]) -> tuple[FlatParams, Losses]:
            clusters = batch.clusters.crop(*shape)
            gradient = jax.grad(self.compute_loss, has_aux=True)
            gradients, losses = gradient(state.trained, frozen, clusters, keys)
            return self.constrain_sharding(gradients), losses

        gradients, losses = jax.lax.switch(
            shape_index, [partial(compute_gradients, shape) for shape in self.shapes]
        )
        steps, optimizer_state = self.optimizer.update(gradients, state.optimiser, state.trained)
        trained = jax.tree.map(lambda w, step: w - batch.learning_rate * step, state.trained, steps)
        return TrainState(trained, optimizer_state), losses

    @deterministic_jit(static_argnums=0, donate_argnums=1)
    def run_updates(
        self,
        states: TrainState,
        frozen: FlatParams,
        batches: Batch,
        shape_indices: Int[Array, " updates"],
        count: Int[Array, ""],
    ) -> tuple[TrainState, Float[Array, "folds updates 2"]]:
        """Applies each fold's first `count` batches, and returns the `Losses` of each.

        One call for many updates keeps an accelerator from waiting for the host. It also allocates
        the gradients once: on a CPU, fresh pages for them cost a third as much as the update.
        """
        frozen = cast_weights(frozen, self.precision)

        def run_fold(state: TrainState, batches: Batch) -> tuple[TrainState, Array]:
            def run_step(index: Array, carry: tuple[TrainState, Array]) -> tuple[TrainState, Array]:
                batch = jax.tree.map(itemgetter(index), batches)
                state, losses = self.apply_update(carry[0], frozen, batch, shape_indices[index])
                return state, jax.lax.dynamic_update_index_in_dim(
                    carry[1], jnp.stack(losses), index, 0
                )

            return jax.lax.fori_loop(
                0, count, run_step, (state, jnp.zeros((len(shape_indices), 2)))
            )

        states, losses = sharding.vmap_over_models(run_fold, states, batches)
        return self.constrain_sharding(states, by_fold=True), losses
