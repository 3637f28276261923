import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from small_model import (
    MODEL,
    ROW,
    SHORT_ROW,
    assert_same_weights,
    get_params,
    make_trainer,
    make_training_inputs,
    pad_clusters,
    train_folds,
)

from c2c_jax.models import lookup
from c2c_jax.models.duplication import DecoderPositions, make_sibling_mask
from c2c_jax.models.output_layer import compute_predictions
from c2c_jax.models.params import flatten_params, unflatten_params
from c2c_jax.training import batching
from c2c_jax.training.losses import compute_cluster_losses

TRAINER = make_trainer()
# The tests call this with one shape, so that it compiles once.
compute_gradients = jax.jit(jax.value_and_grad(TRAINER.compute_loss, has_aux=True))


def get_flat_params():
    return flatten_params(get_params())


@jax.jit
def make_predictions(logits, labels):
    """With the identity for a head, states are logits."""
    head = jnp.eye(logits.shape[-1])
    return compute_predictions(jnp.float32(logits), head, True, head[jnp.array(labels)])


def test_losses_worked_out_by_hand():
    # Only the first two are live siblings at one step. The last is padding.
    probs = np.array([[0.5, 0.5], [0.9, 0.1], [0.2, 0.8], [0.001, 0.999]])
    decoder_positions = DecoderPositions(
        *np.array([[[0, 1, 1, 2]], [[0, 0, 1, 0]]]), np.array([[1, 1, 1, 0]], bool)
    )
    predictions = make_predictions(np.log(probs) + 3, [0, 0, 1, 0])
    losses = jax.jit(compute_cluster_losses)(
        jax.tree.map(lambda field: field[None], predictions), decoder_positions
    )
    forward_kl = 0.5 * np.log(0.5 / 0.9) + 0.5 * np.log(0.5 / 0.1)
    reverse_kl = 0.9 * np.log(0.9 / 0.5) + 0.1 * np.log(0.1 / 0.5)
    assert losses.nll == pytest.approx(-np.log([0.5, 0.9, 0.8]).mean(), rel=1e-5)
    assert losses.divergence == pytest.approx(
        1 - np.exp([-forward_kl, -reverse_kl]).mean(), rel=1e-5
    )


def test_divergence_is_bounded_and_moves_only_its_own_decoder():
    @jax.jit
    def compute_divergence(logits):
        return make_predictions(logits, [0, 0]).compute_bounded_divergence()

    assert compute_divergence(np.array([[1e4, -1e4], [-1e4, 1e4]])).tolist() == [[0, 1], [1, 0]]
    gradient = jax.grad(lambda x: compute_divergence(x)[0, 1])(np.log([[0.5, 0.5], [0.9, 0.1]]))
    assert gradient[0].all()
    assert not gradient[1].any()


def test_the_loss_and_its_gradients_equal_autodiff_of_the_plain_formula(monkeypatch):
    rows, keys = pad_clusters([ROW], 1, (24, 16)), jax.random.key(0)[None]
    (loss, _), gradients = compute_gradients(get_flat_params(), {}, rows, keys)

    def compute_plain_loss(weights):
        model = MODEL.bind({"params": unflatten_params(weights)}, rngs={"params": keys[0]})
        row = jax.tree.map(lambda field: field[0], rows)
        log_p = jax.nn.log_softmax(model.compute_logits(model(row, 0.01, True).states))
        fixed = jax.lax.stop_gradient(log_p)
        divergence = (jnp.exp(fixed) * (fixed - log_p[:, None])).sum(axis=-1)
        pairs = make_sibling_mask(row.decoder_positions, row.decoder_positions) & (
            row.decoder_positions.steps[:, None] == row.decoder_positions.steps
        )
        nll = -log_p[np.arange(16), row.labels].mean(where=row.decoder_positions.live)
        return nll - (1 - jnp.exp(-divergence)).mean(where=pairs)

    monkeypatch.setattr(lookup, "_gather", lambda table, ids: table[ids])
    expected_loss, expected = jax.jit(jax.value_and_grad(compute_plain_loss))(get_flat_params())
    assert loss == pytest.approx(float(expected_loss), rel=1e-5)
    for path, gradient in gradients.items():
        np.testing.assert_allclose(gradient, expected[path], atol=2e-5, err_msg=path)


def test_a_row_with_no_ranks_has_zero_loss_and_zero_gradient():
    empty = jax.tree.map(lambda rows: rows[1:], pad_clusters([ROW], 2, (24, 16)))
    keys = jax.random.split(jax.random.key(0), 1)
    (_, losses), gradients = compute_gradients(get_flat_params(), {}, empty, keys)
    assert tuple(losses) == (0, 0)
    assert not any(np.any(gradient) for gradient in jax.device_get(gradients).values())


def test_updates_match_a_plain_optax_loop():
    mask = {path: leaf.ndim > 1 for path, leaf in get_flat_params().items()}
    adamw = optax.chain(
        optax.clip_by_global_norm(1), optax.adamw(0.01, weight_decay=0.5, mask=mask)
    )
    weights, state = get_flat_params(), jax.jit(adamw.init)(get_flat_params())
    for seed, row in enumerate([ROW, SHORT_ROW, ROW]):
        keys = jax.random.key(seed)[None]
        _, gradients = compute_gradients(weights, {}, pad_clusters([row], 1, (24, 16)), keys)
        steps, state = jax.jit(adamw.update)(gradients, state, weights)
        weights = jax.jit(optax.apply_updates)(weights, steps)
    states, _ = train_folds(TRAINER, [[[ROW], [SHORT_ROW], [ROW]]])
    assert_same_weights({path: w[0] for path, w in states.trained.items()}, weights)


def test_cropping_rows_to_smaller_shapes_changes_nothing():
    rows = [ROW, SHORT_ROW]
    shapes = batching.choose_shapes(rows, 2)
    assert shapes == ((10, 6), (20, 12))
    assert batching.choose_shapes(rows, 1) == ((20, 12),)

    @jax.jit
    def compute_loss(batch):
        predictions = jax.vmap(lambda row: MODEL.apply({"params": get_params()}, row, 1.0))(batch)
        return compute_cluster_losses(predictions, batch.decoder_positions)

    batch = pad_clusters([SHORT_ROW], 1, shapes[-1])
    np.testing.assert_allclose(*(compute_loss(batch.crop(*shape)) for shape in shapes), rtol=1e-5)
    by_fold = [[[ROW], [SHORT_ROW], [SHORT_ROW]], [[SHORT_ROW], [ROW]]]
    *_, shape_indices, count = make_training_inputs(make_trainer(shapes=shapes), by_fold)
    assert shape_indices[:count].tolist() == [1, 1, 0]


def test_the_error_of_bfloat16_is_small():
    inputs = pad_clusters([ROW], 1, (24, 16)), jax.random.key(0)[None]
    weights = flatten_params(get_params())
    # As in GPT-2, most of each token's embedding is common to all.
    weights["backbone/tokens"] = weights["backbone/tokens"] + 20 * (-1) ** np.arange(16)
    weights["backbone/positions"] = weights["backbone/positions"] - 20 * (-1) ** np.arange(16)
    (_, exact_losses), exact = compute_gradients(weights, {}, *inputs)
    compute_rounded = jax.grad(make_trainer(precision="bfloat16").compute_loss, has_aux=True)
    rounded, rounded_losses = jax.jit(compute_rounded)(weights, {}, *inputs)
    assert {leaf.dtype.name for leaf in jax.tree.leaves((rounded, rounded_losses))} == {"float32"}
    np.testing.assert_allclose(rounded_losses, exact_losses, atol=0.005)
    exact, rounded = (np.hstack([np.ravel(g) for g in tree.values()]) for tree in (exact, rounded))
    assert 0 < np.linalg.norm(rounded - exact) < 0.03 * np.linalg.norm(exact)
