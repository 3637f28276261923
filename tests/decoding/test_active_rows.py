"""Skipping inactive rows and looping over clusters, both for a CPU, change no result."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from small_model import PAIR, make_decoder, make_request

from c2c_jax.decoding import BeamSearch, Decoder, Sampling
from c2c_jax.distributed.sharding import stack_trees
from c2c_jax.models import active_rows
from c2c_jax.models.active_rows import multiply_active_rows

RNG = np.random.default_rng(0)
INPUTS, KERNEL = RNG.normal(size=(5, 7, 4)), RNG.normal(size=(4, 3))


@pytest.fixture
def skip_rows_in_small_models(monkeypatch):
    monkeypatch.setattr(active_rows, "_MIN_KERNEL_SIZE", 0)
    jax.clear_caches()
    yield
    jax.clear_caches()


def test_active_rows_equal_the_dense_product_for_every_row_count():
    multiply = jax.jit(jax.vmap(multiply_active_rows, (0, None, 0)))
    for count in range(36):
        active = RNG.permutation(35).reshape(5, 7) < count
        outputs = np.asarray(multiply(INPUTS, KERNEL, active))
        np.testing.assert_allclose(outputs[active], (INPUTS @ KERNEL)[active], atol=1e-5)
        assert np.isfinite(outputs).all()
    # The rows of the whole batch are gathered together, so one active row costs a quarter.
    assert "f32[9,3] = dot_general" in str(jax.make_jaxpr(multiply)(INPUTS, KERNEL, active))


@pytest.mark.parametrize("axes", [(0, None, None), (None, None, 0), (None, 0, None), (0, 0, 0)])
def test_any_argument_can_be_batched(axes):
    batched = INPUTS, RNG.normal(size=(5, 4, 3)), RNG.random((5, 7)) < 0.4
    inputs, kernel, active = (a[0] if i is None else a for a, i in zip(batched, axes, strict=True))
    outputs = jax.vmap(multiply_active_rows, axes)(inputs, kernel, active)
    np.testing.assert_allclose(
        jnp.where(active[..., None], outputs - inputs @ kernel, 0), 0, atol=1e-5
    )


@pytest.mark.usefixtures("skip_rows_in_small_models")
@pytest.mark.parametrize("strategy", [Sampling(), BeamSearch(3)])
def test_the_cpu_path_equals_the_accelerator_path(strategy, monkeypatch):
    requests = stack_trees(
        [make_request(limits=(7, 2, 0)), make_request(PAIR.sources[:1]), make_request()] * 2
    )
    inputs = make_decoder(strategy), requests, jax.random.split(jax.random.key(0), 6)
    assert "custom_vmap" in str(jax.make_jaxpr(Decoder.decode)(*inputs))
    actual = Decoder.decode(*inputs)

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    jax.clear_caches()
    assert "custom_vmap" not in str(jax.make_jaxpr(Decoder.decode)(*inputs))
    for field, expected in zip(actual, Decoder.decode(*inputs), strict=True):
        np.testing.assert_allclose(field, expected, atol=1e-4)


@pytest.mark.usefixtures("skip_rows_in_small_models")
def test_token_by_token_logits_have_gradients():
    decoder, requests = make_decoder(Sampling()), stack_trees([make_request()])

    def compute_logit(daa_weight):
        return decoder.replace(daa_weight=daa_weight).prefill(requests).logits[0, 0, 0]

    # The first logits are linear in the DAA weight.
    expected = compute_logit(1.0) - compute_logit(0.0)
    assert abs(expected) > 0.01
    np.testing.assert_allclose(jax.grad(compute_logit)(0.5), expected, atol=1e-3)
