"""Training curves, for TensorBoard."""

import struct
import time
from collections.abc import Mapping

from c2c_jax.formats import PathLike
from c2c_jax.storage.files import as_path, write_atomically


def write_summaries(directory: PathLike, curves: Mapping[str, Mapping[int, float]]) -> None:
    """Replaces `directory` with the named `curves`, which map update counts to values."""
    # Not `SummaryWriter`: when a write fails its thread dies, and the caller deadlocks.
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.summary import scalar

    now = time.time()
    events = [Event(wall_time=now, file_version="brain.Event:2")]
    for name, points in curves.items():
        events += [
            Event(wall_time=now, step=update, summary=scalar(name, value))
            for update, value in points.items()
        ]
    records = b"".join(_frame_record(event.SerializeToString()) for event in events)
    # Replace the whole directory, or TensorBoard would merge an earlier run into the same curves.
    write_atomically(as_path(directory), {f"events.out.tfevents.{int(now)}.c2c": records})


def _frame_record(data: bytes) -> bytes:
    """Returns a TFRecord: the length and the data, each with its checksum."""
    from tensorboardX.record_writer import masked_crc32c

    parts = (struct.pack("<Q", len(data)), data)
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)
