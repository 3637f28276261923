"""Chooses meshes, precision and batch sizes for the available devices."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jax.sharding import Mesh

from c2c_jax.config import DevicesConfig
from c2c_jax.distributed import sharding
from c2c_jax.errors import InputError

# Fractions of device memory. The rest is for activations and the compiler's temporary buffers.
_STATE_FRACTION, _DECODING_FRACTION = 0.5, 0.25
# Smaller batches are bound by memory bandwidth. Larger ones wait longer for their longest sequence.
_CPU_SEQUENCES, _ACCELERATOR_SEQUENCES = 96, 4096
# In a narrower model, the casts cost a CPU more than bfloat16 products save.
_MIN_BFLOAT16_WIDTH = 512


class FoldPlan(NamedTuple):
    mesh: Mesh
    group_size: int
    """The number of folds that train at once."""
    shard_weights: bool


@dataclass(frozen=True)
class Hardware:
    """The devices in use. It chooses a value for each field of `config` that is None."""

    config: DevicesConfig

    @cached_property
    def devices(self) -> list[Any]:
        devices, count = jax.devices(), self.config.count or jax.device_count()
        if count > len(devices):
            raise InputError(f"config.devices.count is {count}, but JAX sees {len(devices)}")
        if count < len(devices) and jax.process_count() > 1:
            raise InputError("several hosts use all their devices; unset config.devices.count")
        return list(devices[:count])

    @property
    def is_accelerator(self) -> bool:
        return bool(self.devices[0].platform != "cpu")

    @property
    def precision(self) -> str:
        return self.config.precision or ("bfloat16" if self.is_accelerator else "float32")

    def choose_inference_precision(self, width: int) -> str:
        """A CPU with bfloat16 instructions uses them too, if the model's `width` is enough."""
        is_faster = width >= _MIN_BFLOAT16_WIDTH and _has_bfloat16_instructions()
        return self.config.precision or ("bfloat16" if is_faster else self.precision)

    @property
    def tile_size(self) -> int:
        """Matrices are multiplied fastest if this divides their sizes."""
        return 8 if self.is_accelerator else 1

    @cached_property
    def memory_bytes(self) -> int | None:
        """The memory of each device, or None if it uses the host's."""
        return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")

    @cached_property
    def mesh(self) -> Mesh:
        return sharding.make_data_mesh(self.devices)

    def replicate(self, tree: Any) -> Any:
        """Copies `tree` to every device."""
        return sharding.put_sharded(tree, sharding.make_sharding(self.mesh))

    def make_grid_mesh(
        self, model_count: int, batch_size: int, data_size: int | None = None
    ) -> Mesh:
        """Returns the grid with the least work per device, then the smallest data and model axes.

        Args:
            model_count: The number of independent models, which are folds or seeds.
            batch_size: The number of rows in one model's batch.
            data_size: The size of the data axis. By default `config.data`, if that is set.
        """
        device_count, data_size = len(self.devices), data_size or self.config.data
        options = [
            (math.ceil(model_count / models) * math.ceil(batch_size / data), data, models)
            for data in ([data_size] if data_size else range(1, device_count + 1))
            for models in range(1, device_count // data + 1)
            # Every host must have a device in the mesh.
            if models * data == device_count or jax.process_count() == 1
        ]
        if not options:
            cause = f"config.devices.data is {data_size}, which does not fit {device_count} devices"
            raise InputError(cause)
        _, data, models = min(options)
        return sharding.make_grid_mesh(self.devices, models, data)

    def plan_folds(self, fold_count: int, batch_size: int, fold_bytes: int) -> FoldPlan:
        """Chooses how many folds train at once, and on which mesh.

        Args:
            fold_count: The number of folds to train.
            batch_size: The number of clusters in one fold's update.
            fold_bytes: The size of one fold's weights, gradients and optimizer state.
        """
        config, device_count, memory = self.config, len(self.devices), self.memory_bytes
        # Folds that share a CPU use more memory and gain no speed.
        folds_per_device = _STATE_FRACTION * memory / fold_bytes if memory else 1
        shard = folds_per_device < 1 if config.shard_weights is None else config.shard_weights
        data_size = config.data or (device_count if shard else None)
        capacity = device_count // (data_size or 1) * (1 if shard else int(folds_per_device))
        group_count = math.ceil(fold_count / (config.folds_together or max(capacity, 1)))
        group_size = math.ceil(fold_count / group_count)  # Equal groups need the least padding.
        return FoldPlan(self.make_grid_mesh(group_size, batch_size, data_size), group_size, shard)

    def choose_decode_batch_size(self, ranks: int, beams: int, cluster_bytes: int) -> int:
        """Returns the clusters per device, each of `ranks * beams` rows and `cluster_bytes`."""
        if not self.memory_bytes:
            return max(_CPU_SEQUENCES // ranks, 1)
        capacity = int(_DECODING_FRACTION * self.memory_bytes / cluster_bytes)
        return max(min(_ACCELERATOR_SEQUENCES // (ranks * beams), capacity), 1)


def _has_bfloat16_instructions() -> bool:
    cpu_info = Path("/proc/cpuinfo")
    return cpu_info.exists() and "avx512_bf16" in cpu_info.read_text()


@contextmanager
def translate_out_of_memory(activity: str, advice: str) -> Iterator[None]:
    """Re-raises an out-of-memory error during `activity` as an `InputError` with `advice`."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError, MemoryError) as error:
        markers = ("RESOURCE_EXHAUSTED", "Out of memory")
        if not (isinstance(error, MemoryError) or any(text in str(error) for text in markers)):
            raise
        raise InputError(f"ran out of memory while {activity}; {advice}") from error
