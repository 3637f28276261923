"""The taggers' compiled steps. Training runs for several seeds at once, on a grid mesh."""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int, PRNGKeyArray

from c2c_jax.distributed.compilation import deterministic_jit
from c2c_jax.distributed.sharding import DATA_AXIS, MODEL_AXIS, make_sharding, vmap_over_models
from c2c_jax.models.params import FlatParams, flatten_params, unflatten_params
from c2c_jax.tagger.model import NO_LABEL, Batch, Logits
from c2c_jax.tagger.packing import Rows
from c2c_jax.training.optimizer import TrainState, clip_by_global_norm

Seeds = Int[Array, " seeds"]


@deterministic_jit(static_argnums=0)
def compute_logits(network: nn.Module, params: FlatParams, rows: Rows, table: Any) -> Logits:
    logits: Any = network.apply({"params": unflatten_params(params)}, rows, table)
    return Logits(*logits)


def _compute_cross_entropy(
    logits: Float[Array, "rows steps classes"], labels: Int[Array, "rows steps"]
) -> Float[Array, ""]:
    """Returns the mean over the steps that have a label, or 0 if none has."""
    losses = -(jax.nn.one_hot(labels, logits.shape[-1]) * jax.nn.log_softmax(logits)).sum()
    return losses / jnp.maximum((labels != NO_LABEL).sum(), 1)


@dataclass(frozen=True)
class TaggerTrainer:
    """Equal instances share their compiled steps."""

    network: nn.Module
    learning_rate_scales: tuple[tuple[str, float], ...]
    clip_norm: float
    mesh: Mesh

    @property
    def optimizer(self) -> optax.GradientTransformation:
        return optax.chain(clip_by_global_norm(self.clip_norm), optax.scale_by_adam())

    def compute_loss(
        self, params: FlatParams, embeddings: Array | None, batch: Batch, key: PRNGKeyArray
    ) -> Float[Array, ""]:
        variables = {"params": unflatten_params(params)}
        logits: Any = self.network.apply(variables, batch.rows, embeddings, True, rngs=key)
        loss = _compute_cross_entropy(logits.tags, batch.tags)
        if logits.intents.size:
            mask = batch.rows.make_sequence_mask()
            pooled = mask / mask.sum(axis=-1, keepdims=True) @ logits.intents
            loss += _compute_cross_entropy(pooled, batch.intents)
        return loss

    @deterministic_jit(static_argnums=0)
    def init_states(
        self, seeds: Seeds, initial_params: FlatParams, embeddings: Array | None
    ) -> TrainState:
        def init_state(seed: Array) -> TrainState:
            rows = Rows(jnp.zeros((1, 1), jnp.int32), jnp.ones((1, 1), bool))
            variables = self.network.init(jax.random.key(seed), rows, embeddings)
            params = flatten_params(variables["params"]) | initial_params
            return TrainState(params, self.optimizer.init(params))

        return self._constrain(vmap_over_models(init_state, seeds), MODEL_AXIS)

    @deterministic_jit(static_argnums=0, donate_argnums=1)
    def run_updates(
        self,
        states: TrainState,
        embeddings: Array | None,
        batches: Batch,
        learning_rates: Float[Array, " updates"],
        seeds: Seeds,
        first_update: int,
        update_count: int,
    ) -> tuple[TrainState, Float[Array, "seeds updates"]]:
        """Applies each seed's first `update_count` batches. The other batches' losses are 0."""

        def train_seed(state: TrainState, batches: Batch, seed: Array) -> Any:
            def run_update(index: Array, carry: tuple[TrainState, Array]) -> Any:
                (params, optimizer_state), losses = carry
                batch = self._constrain(jax.tree.map(lambda x: x[index], batches), DATA_AXIS)
                key = jax.random.fold_in(jax.random.key(seed), first_update + index)
                compute_gradients = jax.value_and_grad(self.compute_loss)
                loss, gradients = compute_gradients(params, embeddings, batch, key)
                updates, optimizer_state = self.optimizer.update(gradients, optimizer_state)
                params = {
                    path: params[path] - learning_rates[index] * self._get_scale(path) * update
                    for path, update in updates.items()
                }
                return TrainState(params, optimizer_state), losses.at[index].set(loss)

            losses = jnp.zeros(len(learning_rates))
            return jax.lax.fori_loop(0, update_count, run_update, (state, losses))

        return self._constrain(vmap_over_models(train_seed, states, batches, seeds), MODEL_AXIS)

    def _get_scale(self, path: str) -> float:
        return next((s for prefix, s in self.learning_rate_scales if path.startswith(prefix)), 1.0)

    def _constrain(self, tree: Any, axis: str) -> Any:
        """Shards the leading axis of each array over the mesh's `axis`."""
        return jax.lax.with_sharding_constraint(tree, make_sharding(self.mesh, axis))
