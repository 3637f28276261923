import pytest

from c2c_jax import InputError
from c2c_jax.config import DevicesConfig
from c2c_jax.distributed.mesh import Hardware, translate_out_of_memory

pytestmark = pytest.mark.usefixtures("four_devices")


def make_hardware(memory=None, **config):
    hardware = Hardware(DevicesConfig(**config))
    vars(hardware)["memory_bytes"] = memory
    return hardware


@pytest.mark.parametrize(
    ("hardware", "folds", "batch_size", "expected"),
    [
        (make_hardware(count=1), 5, 1, ((1, 1), 1, False)),
        (make_hardware(count=1, memory=100), 5, 1, ((1, 1), 5, False)),
        (make_hardware(count=1, memory=9), 5, 1, ((1, 1), 3, False)),
        (make_hardware(), 1, 1, ((1, 1), 1, False)),
        (make_hardware(), 1, 8, ((1, 4), 1, False)),
        (make_hardware(), 2, 8, ((2, 2), 2, False)),
        (make_hardware(), 5, 1, ((3, 1), 3, False)),
        (make_hardware(memory=1), 5, 1, ((1, 4), 1, True)),
        (make_hardware(data=2, shard_weights=True), 4, 1, ((2, 2), 2, True)),
        (make_hardware(count=1, folds_together=5), 5, 1, ((1, 1), 5, False)),
    ],
)
def test_folds_are_fitted_to_the_devices_and_their_memory(hardware, folds, batch_size, expected):
    mesh, *rest = hardware.plan_folds(folds, batch_size, fold_bytes=1)
    assert (mesh.devices.shape, *rest) == expected


def test_an_accelerator_decodes_the_largest_useful_batch_that_fits():
    assert make_hardware().choose_decode_batch_size(6, 1, 10) == 16
    assert make_hardware(memory=10**6).choose_decode_batch_size(8, 4, 10) == 128
    assert make_hardware(memory=400).choose_decode_batch_size(8, 4, 10) == 10


@pytest.mark.parametrize("setting", ["count", "data"])
def test_asking_for_more_devices_than_there_are_is_an_error(setting):
    with pytest.raises(InputError, match=f"config.devices.{setting} is 5"):
        make_hardware(**{setting: 5}).make_grid_mesh(1, 1)


def test_other_errors_are_not_reported_as_out_of_memory():
    with (
        pytest.raises(ValueError, match=r"^other$"),
        translate_out_of_memory("working", "lower this"),
    ):
        raise ValueError("other")


@pytest.mark.parametrize(
    ("has_instructions", "width", "precision", "expected"),
    [
        (True, 768, None, "bfloat16"),
        (True, 768, "float32", "float32"),
        (True, 128, None, "float32"),
        (False, 768, None, "float32"),
    ],
)
def test_a_cpu_decodes_wide_models_in_bfloat16(
    has_instructions, width, precision, expected, monkeypatch
):
    name = "c2c_jax.distributed.mesh._has_bfloat16_instructions"
    monkeypatch.setattr(name, lambda: has_instructions)
    assert make_hardware(precision=precision).choose_inference_precision(width) == expected
