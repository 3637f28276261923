from functools import partial

import jax
import numpy as np
import pytest
from small_model import (
    ARCHITECTURE,
    LAYOUT,
    MODEL,
    PAIR,
    ROW,
    STEPS,
    VOCABULARY,
    compute_packed_logits,
    get_params,
    make_decoder,
    make_request,
    pad_clusters,
)

from c2c_jax.data.templates import ClusterPair
from c2c_jax.decoding.decoder import decode_on_mesh
from c2c_jax.decoding.processors import MinP, RequestedSlots, Temperature
from c2c_jax.decoding.search import SearchState
from c2c_jax.decoding.step import decode_step, encode_source
from c2c_jax.decoding.strategies import BeamSearch, Sampling
from c2c_jax.distributed.sharding import make_data_mesh, stack_trees
from c2c_jax.models.duplication import DecoderPositions, DuplicationAwareAttention
from c2c_jax.models.packing import pack_cluster
from c2c_jax.models.transformer import Transformer

assert_close = partial(np.testing.assert_allclose, atol=2e-4, rtol=1e-4)
MODEL_WITH_PARAMS = MODEL.bind({"params": get_params()})
run_step = jax.jit(partial(decode_step, MODEL_WITH_PARAMS))
encode_request = jax.jit(partial(encode_source, MODEL_WITH_PARAMS, steps=STEPS), static_argnums=1)


def decode_requests(requests, strategy, daa_weight=1.0, processors=(), devices=1, seeds=None):
    seeds, mesh = np.array(seeds or range(len(requests))), make_data_mesh(jax.devices()[:devices])
    decoder = make_decoder(strategy, daa_weight, processors)
    return jax.device_get(decode_on_mesh(decoder, stack_trees(requests), seeds, mesh))


def compute_uncached_log_probs(outputs, guides, daa_weight):
    """Each output token's log probability, by teacher forcing with no cache."""
    source = VOCABULARY.encode_cluster(PAIR.sources)
    rows = [(token, position, -1, LAYOUT.end, 0) for position, token in enumerate(source)]
    for rank, output in enumerate(outputs):
        pending_slots = [*map(VOCABULARY.get_slot_token, guides[rank].slots), *[LAYOUT.end] * STEPS]
        for step, token in enumerate([LAYOUT.first_rank + rank, *output[:-1]]):
            if LAYOUT.first_slot <= token < LAYOUT.end:
                pending_slots.pop(0)
            rows.append((token, len(source) + step, rank, pending_slots[0], output[step]))
    tokens, positions, ranks, next_slots, labels = np.array(rows).T
    targets = np.flatnonzero(ranks >= 0)
    decoder_positions = DecoderPositions(
        ranks[targets], positions[targets] - len(source), targets >= 0
    )
    row = type(ROW)(
        tokens, positions, ranks, next_slots, targets, labels[targets], decoder_positions
    )
    log_probs = jax.nn.log_softmax(compute_packed_logits(row, daa_weight))
    return np.asarray(log_probs)[np.arange(len(targets)), row.labels]


def test_the_packed_row_matches_one_full_row_per_rank():
    backbone, weights = (
        Transformer(ARCHITECTURE, adapter_rank=2),
        {"params": get_params()["backbone"]},
    )
    source, packed = VOCABULARY.encode_cluster(PAIR.sources), compute_packed_logits(ROW, 0.0)
    for rank, target in enumerate(PAIR.targets):
        tokens = np.array([*source, LAYOUT.first_rank + rank, *VOCABULARY.encode(target)])
        cues = get_params()["cues"][ROW.next_slots[ROW.ranks == rank] - LAYOUT.first_slot]
        hidden, _ = jax.jit(backbone.apply)(
            weights,
            tokens,
            np.arange(len(tokens)),
            np.tri(len(tokens), dtype=bool),
            offsets=np.pad(cues, ((len(source), 0), (0, 0))),
        )
        alone = backbone.apply(weights, hidden[len(source) :], method="compute_logits")
        assert_close(
            packed[ROW.decoder_positions.ranks == rank, : LAYOUT.end + 1],
            alone[:, : LAYOUT.end + 1],
        )


@pytest.mark.parametrize("daa_weight", [0.0, 1.0])
def test_vmapped_decoders_on_the_shared_cache_match_the_packed_row(daa_weight):
    lengths = np.bincount(ROW.decoder_positions.ranks)[:, None]
    labels = np.full((3, 1, STEPS), LAYOUT.end)
    labels[ROW.decoder_positions.ranks, 0, ROW.decoder_positions.steps] = ROW.labels
    cache, expected = (
        encode_request(make_request(), 1),
        compute_packed_logits(ROW, daa_weight),
    )
    for step in range(lengths.max()):
        state = SearchState(
            step=step,
            tokens=np.where(np.arange(STEPS) < step, labels, LAYOUT.end),
            lengths=np.minimum(lengths, step),
            finished=lengths <= step,
            scores=np.zeros(lengths.shape),
            log_probs=None,
            ancestors=np.zeros_like(labels),
            request=make_request(),
        )
        logits, cache = run_step(state, cache, daa_weight)
        assert_close(
            np.asarray(logits)[lengths > step],
            np.asarray(expected)[ROW.decoder_positions.steps == step],
        )


@pytest.mark.parametrize(
    ("strategy", "daa_weight"),
    [(Sampling(), 1.0), (BeamSearch(1), 1.0), (BeamSearch(3, length_penalty=3.0), 0.0)],
)
def test_cached_decoding_matches_uncached(strategy, daa_weight):
    requests = [make_request(limits=(7, 3, 7))] * 4
    result = decode_requests(requests, strategy, daa_weight)
    assert result.lengths.max() > 3 >= result.lengths[:, 1].max()
    for tokens, lengths, _, _, log_probs in zip(*result, strict=True):
        outputs = [row[:length].tolist() for row, length in zip(tokens, lengths, strict=True)]
        live = np.arange(STEPS) < lengths[:, None]
        assert_close(log_probs[live], compute_uncached_log_probs(outputs, PAIR.targets, daa_weight))
    scores = make_decoder(strategy, daa_weight).score(stack_trees(requests), result)
    assert_close(scores, result.log_probs.sum(axis=-1))


def test_under_beam_search_siblings_are_the_other_ranks_leaders():
    def compute_rank_zero_logits(sibling_tokens):
        tokens = np.full((3, 2, STEPS), LAYOUT.end)
        tokens[..., 0] = [[0, 1], sibling_tokens, [2, 3]]
        ancestors = np.broadcast_to(np.arange(2)[:, None], tokens.shape)
        zeros = np.zeros((3, 2), int)
        state = SearchState(1, tokens, zeros + 1, zeros > 0, zeros, None, ancestors, make_request())
        return run_step(state, encode_request(make_request(), 2), 1.0)[0][0]

    assert_close(compute_rank_zero_logits([4, 5]), compute_rank_zero_logits([4, 0]))
    assert abs(compute_rank_zero_logits([4, 5]) - compute_rank_zero_logits([0, 5])).max() > 0.01


@pytest.mark.parametrize("strategy", [Sampling(), BeamSearch(3)])
def test_devices_and_other_clusters_in_the_batch_change_nothing(strategy):
    requests = [make_request(PAIR.sources[: 1 + n % 2], limits=(7 - n, 4, n)) for n in range(4)]
    batched = decode_requests(requests, strategy)
    reordered = decode_requests(
        requests[::-1], strategy, devices=min(4, jax.device_count()), seeds=[3, 2, 1, 0]
    )
    np.testing.assert_array_equal(batched.tokens, reordered.tokens[::-1])


@pytest.mark.parametrize("strategy", [Sampling(), BeamSearch(3)])
def test_only_requested_slots_appear_and_in_order(strategy):
    processors = (RequestedSlots(LAYOUT), MinP(0.0), Temperature(3.0))
    tokens = decode_requests([make_request()] * 4, strategy, processors=processors).tokens
    slot_count = 0
    for cluster in tokens:
        for row, guide in zip(cluster, PAIR.targets, strict=True):
            slots = VOCABULARY.decode(row[row < LAYOUT.end].tolist(), None).slots
            assert slots == guide.slots[: len(slots)]
            slot_count += len(slots)
    assert slot_count
    assert tokens.max() <= LAYOUT.end


def test_padding_changes_nothing():
    longer = jax.tree.map(lambda rows: rows[0], pad_clusters([ROW], 1, (28, 20)))
    assert_close(
        compute_packed_logits(longer, 1.0)[: len(ROW.labels)], compute_packed_logits(ROW, 1.0)
    )


def test_daa_changes_the_output_unless_there_is_no_sibling():
    assert abs(compute_packed_logits(ROW, 0.01) - compute_packed_logits(ROW, 0.0)).max() > 1e-3
    alone = pack_cluster(ClusterPair(PAIR.sources, PAIR.targets[:1]), VOCABULARY)
    np.testing.assert_array_equal(
        compute_packed_logits(alone, 1.0), compute_packed_logits(alone, 0.0)
    )
    greedy = [
        decode_requests([make_request()] * 4, BeamSearch(1), weight).tokens for weight in (0.0, 1.0)
    ]
    assert (greedy[0] != greedy[1]).any()


def test_daa_attends_to_siblings_up_to_this_step_and_never_itself_the_future_or_padding():
    decoder_positions = DecoderPositions(
        ranks=np.array([0, 0, 0, 1, 1, 2, 2]),
        steps=np.array([0, 1, 2, 0, 1, 0, 1]),
        live=np.array([1, 1, 1, 1, 1, 1, 0], bool),
    )
    hidden = 0.3 * jax.random.normal(jax.random.key(0), (7, 16))
    daa = DuplicationAwareAttention(16).bind({"params": get_params()["duplication"]})

    def attend(states):
        return daa(hidden, decoder_positions, daa.project_key_values(states), decoder_positions)

    jacobian = np.asarray(jax.jit(jax.jacobian(attend))(hidden))
    assert (abs(jacobian).sum(axis=(1, 3)) > 0).astype(int).tolist() == [
        [0, 0, 0, 1, 0, 1, 0],
        [0, 0, 0, 1, 1, 1, 0],
        [0, 0, 0, 1, 1, 1, 0],
        [1, 0, 0, 0, 0, 1, 0],
        [1, 1, 0, 0, 0, 1, 0],
        [1, 0, 0, 1, 0, 0, 0],
        [0, 0, 0, 0, 0, 0, 0],
    ]
