"""Cluster2Cluster: one backbone as the encoder of a source cluster and as its parallel decoders."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from c2c_jax.models.duplication import DuplicationAwareAttention
from c2c_jax.models.lookup import gather_rows
from c2c_jax.models.output_layer import Predictions, compute_predictions
from c2c_jax.models.packing import SOURCE, PackedCluster
from c2c_jax.models.transformer import Architecture, Transformer, normal_init
from c2c_jax.models.vocabulary import TokenLayout

# The logit of an input-only token. It is finite, so that 0 * log(p) is 0.
_MASKED_LOGIT = -1e9


class Cluster2Cluster(nn.Module):
    """Works on one cluster. `decoding.step` computes the same logits incrementally."""

    architecture: Architecture
    layout: TokenLayout
    adapter_rank: int = 0
    dropout: float = 0.0
    slot_cues: bool = False
    """Whether a decoder's input includes an embedding of its next slot."""

    def setup(self) -> None:
        width = self.architecture.width
        self.backbone = Transformer(self.architecture, self.adapter_rank, self.dropout)
        self.duplication = DuplicationAwareAttention(width)
        if self.slot_cues:
            self.cues = self.param("cues", normal_init, (self.layout.slots + 1, width))

    def __call__(
        self,
        cluster: PackedCluster,
        daa_weight: Array | float,
        training: bool = False,
        used_ids: Int[Array, " used"] | None = None,
    ) -> Predictions:
        """Teacher forcing for all the ranks, in one pass over the weights.

        Args:
            cluster: One packed row.
            daa_weight: The weight of duplication-aware attention.
            training: Whether to apply dropout.
            used_ids: The sorted token ids of all clusters, which make gradients cheaper.
        """
        ranks, indices = cluster.ranks, jnp.arange(len(cluster.ranks))
        same_rank, causal = ranks[:, None] == ranks, indices[:, None] >= indices
        hidden, _ = self.backbone(
            cluster.tokens,
            cluster.positions,
            attention_mask=causal & (same_rank | (ranks == SOURCE)),
            offsets=self.embed_cues(cluster.next_slots) * (ranks[:, None] >= 0),
            training=training,
            used_ids=used_ids,
        )
        hidden = gather_rows(hidden, cluster.target_indices)
        key_values = self.duplication.project_key_values(hidden)
        positions = cluster.decoder_positions
        sibling_context = self.duplication(hidden, positions, key_values, positions, training)
        head = self.backbone.head
        label_rows = gather_rows(head, cluster.labels, used_ids)
        return compute_predictions(
            hidden - daa_weight * sibling_context, head, self._make_output_mask(), label_rows
        )

    def embed_cues(self, slots: Int[Array, "*shape"]) -> Float[Array, "*shape width"] | float:
        return gather_rows(self.cues, slots - self.layout.first_slot) if self.slot_cues else 0.0

    def compute_logits(
        self, hidden: Float[Array, "*batch width"], active: Bool[Array, "*batch"] | None = None
    ) -> Float[Array, "*batch vocabulary"]:
        return jnp.where(
            self._make_output_mask(), self.backbone.compute_logits(hidden, active), _MASKED_LOGIT
        )

    def _make_output_mask(self) -> Bool[Array, " vocabulary"]:
        return jnp.arange(self.architecture.vocabulary_size) <= self.layout.end
