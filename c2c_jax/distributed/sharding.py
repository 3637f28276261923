"""Device meshes, and moving arrays between the hosts and them.

A data mesh shards clusters or prompts over the devices. A grid adds an axis of independent models,
which are the folds of a generator or the seeds of a tagger.
"""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec, Sharding

MODEL_AXIS, DATA_AXIS = "models", "data"


def make_data_mesh(devices: Sequence[Any]) -> Mesh:
    """Returns a mesh of `devices` with only a data axis."""
    return Mesh(np.array(devices), (DATA_AXIS,), (AxisType.Auto,))


def make_grid_mesh(devices: Sequence[Any], models: int, data: int) -> Mesh:
    """Returns a [models, data] mesh of the first `models * data` of `devices`."""
    arranged = np.array(devices[: models * data]).reshape(models, data)
    return Mesh(arranged, (MODEL_AXIS, DATA_AXIS), (AxisType.Auto, AxisType.Auto))


def make_sharding(mesh: Mesh, *axes: str | None) -> NamedSharding:
    """Shards an array's first axes over the `axes` of `mesh`. With none, it is replicated."""
    return NamedSharding(mesh, PartitionSpec(*axes))


def choose_weight_axes(shape: Sequence[int], mesh: Mesh) -> list[str | None]:
    """Shards the longest axis of `shape` that the data axis divides. Vectors are replicated."""
    divisible = [axis for axis, size in enumerate(shape) if size % mesh.shape[DATA_AXIS] == 0]
    longest = max(divisible, key=shape.__getitem__) if divisible and len(shape) > 1 else None
    return [DATA_AXIS if axis == longest else None for axis in range(len(shape))]


def put_sharded(tree: Any, sharding: Sharding) -> Any:
    """Transfers `tree`, of which every host has a full copy, to the devices of `sharding`."""

    def put_array(array: Any) -> jax.Array:
        if isinstance(array, jax.Array):
            return jax.device_put(array, sharding)  # type: ignore[no-any-return]
        array = np.asarray(array)
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

    return jax.tree.map(put_array, tree)


def to_host(tree: Any) -> Any:
    """Gathers `tree` as NumPy arrays. This is a collective: every host must call it."""

    def fetch_array(array: Any) -> np.ndarray:
        if isinstance(array, jax.Array) and not array.is_fully_addressable:
            array = multihost_utils.process_allgather(array, tiled=True)
        return np.asarray(array)

    return jax.tree.map(fetch_array, tree)


def stack_trees(trees: Sequence[Any]) -> Any:
    """Stacks the leaves of `trees` along a new leading axis, on the host."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def pad_batch(tree: Any, multiple: int) -> Any:
    """Repeats the start of the leading axis until `multiple` divides it."""

    def pad_array(array: np.ndarray) -> np.ndarray:
        count = round_up(len(array), multiple)
        return array if count == len(array) else array[np.arange(count) % len(array)]

    return jax.tree.map(pad_array, tree)


def shard_batch(mesh: Mesh, tree: Any) -> Any:
    """Pads the leading axis of `tree`, and shards it over the first axis of `mesh`."""
    axis = mesh.axis_names[0]
    return put_sharded(pad_batch(tree, mesh.shape[axis]), make_sharding(mesh, axis))


def map_over_devices(
    mesh: Mesh, function: Callable[..., Any], sharded: tuple[Any, ...], replicated: Any
) -> Any:
    """Calls `function(*sharded, replicated)` on each device, on its shard of `sharded`."""
    spec = PartitionSpec(mesh.axis_names[0])
    return jax.shard_map(
        lambda sharded, replicated: function(*sharded, replicated),
        mesh=mesh,
        in_specs=(spec, PartitionSpec()),
        out_specs=spec,
        check_vma=False,
    )(sharded, replicated)


def vmap_over_devices(
    mesh: Mesh, function: Callable[..., Any], sharded: tuple[Any, ...], replicated: Any
) -> Any:
    """Like `map_over_devices`, but calls `function` for each index of the leading axis."""
    return map_over_devices(
        mesh, jax.vmap(function, (*[0] * len(sharded), None)), sharded, replicated
    )


def vmap_over_models(function: Callable[..., Any], *sharded: Any) -> Any:
    """A `vmap` along a grid's model axis. The compiler partitions `function` over the data axis."""
    if len(jax.tree.leaves(sharded)[0]) == 1:
        # Plain matrix products are faster than batches of one.
        result = function(*jax.tree.map(itemgetter(0), sharded))
        return jax.tree.map(itemgetter(None), result)
    return jax.vmap(function, spmd_axis_name=MODEL_AXIS)(*sharded)


def map_in_batches(mesh: Mesh, step: Callable[[Any], Any], inputs: Any, size: int) -> Any:
    """Calls `step` on padded batches of `size` rows of `inputs`, and gathers the results."""
    count, size = len(jax.tree.leaves(inputs)[0]), round_up(size, mesh.size)
    batches = np.resize(np.arange(count), (-(-count // size), size))
    outputs = [step(shard_batch(mesh, jax.tree.map(itemgetter(rows), inputs))) for rows in batches]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *to_host(outputs))


def round_up(size: int, multiple: int) -> int:
    """Returns the smallest multiple of `multiple` that is at least `size`."""
    return -(-size // multiple) * multiple
