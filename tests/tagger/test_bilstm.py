import flax.linen as nn
import jax
import numpy as np
from jax.test_util import check_grads

from c2c_jax.tagger import packing
from c2c_jax.tagger.bilstm import BidirectionalLayer, BiLSTM, scan_lstm

RNG = np.random.default_rng(0)


def sample_normal(*shape):
    return RNG.normal(0, 0.5, shape).astype(np.float32)


def test_a_layer_equals_flaxs_lstm_on_each_utterance_alone():
    inputs, starts = sample_normal(7, 1, 3), np.isin(np.arange(7), [0, 4])[:, None]
    layer = BidirectionalLayer(5)
    variables = jax.tree.map(
        lambda p: sample_normal(*p.shape), layer.init(jax.random.key(0), inputs, starts)
    )
    params = variables["params"]

    def run_flax_lstm(name, utterance):
        parts = (params[name]["kernel"], params[name]["bias"], params[f"{name}_recurrent"])
        cell = {}
        for gate, kernel, bias, recurrent in zip(
            "ifgo", *(np.split(p, 4, -1) for p in parts), strict=True
        ):
            cell |= {
                f"i{gate}": {"kernel": kernel},
                f"h{gate}": {"kernel": recurrent, "bias": bias},
            }
        rnn = nn.RNN(nn.LSTMCell(5), time_major=True, reverse=name == "backwards", keep_order=True)
        return rnn.apply({"params": {"cell": cell}}, utterance)

    expected = np.block(
        [
            [[run_flax_lstm(direction, part) for direction in ("forwards", "backwards")]]
            for part in np.split(inputs, [4])
        ]
    )
    np.testing.assert_allclose(layer.apply(variables, inputs, starts), expected, atol=1e-5)


def test_the_custom_gradient_matches_finite_differences():
    starts = np.array([[1, 1], [0, 0], [1, 0], [0, 0], [0, 1]], bool)
    run = jax.jit(lambda inputs, kernel: scan_lstm(inputs, kernel, starts))
    check_grads(
        run, (sample_normal(5, 2, 12), sample_normal(3, 12)), order=1, modes=["rev"], eps=1e-2
    )


def test_dropout_keeps_the_mean():
    model = BiLSTM(1, 1, 1, 0, 1, 0, dropout=0.25)
    params = {
        "vectors": np.ones((1, 1)),
        "output": {"kernel": np.ones((1, 1)), "bias": np.zeros(1)},
    }
    rows = packing.Rows(np.zeros((99, 101), int), np.ones((99, 101), bool))
    outputs = model.apply({"params": params}, rows, None, True, rngs=jax.random.key(0)).tags
    np.testing.assert_allclose([outputs.mean(), (outputs == 0).mean()], [1, 0.25], atol=0.02)


def test_packing_keeps_every_utterance_whole_and_wastes_little():
    lengths = RNG.integers(1, 25, 64)
    batches = packing.sample_balanced_batches(lengths, 32, 32, RNG)
    assert (np.bincount(batches.ravel()) == 16).all()
    layout = packing.pack_batches(batches, lengths)
    owners = layout.gather(np.repeat(np.arange(64), lengths), -1)
    offsets = layout.gather(packing.find_positions(lengths), 0)
    assert (layout.starts == (offsets == 0)).all()
    assert (np.diff(layout.indices) == 1)[~layout.starts[..., 1:]].all()
    for batch, batch_owners in zip(batches, owners, strict=True):
        assert sorted(batch_owners[batch_owners >= 0]) == sorted(np.repeat(batch, lengths[batch]))
    assert (owners >= 0).mean() > 0.8
