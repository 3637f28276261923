"""Measures training, sampling and beam search on random weights, beside Transformers if installed.

Writes a table to standard output, and throughput.json and throughput.png to a directory.
"""

import argparse
import gc
import json
import os
import statistics
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.metadata import version
from importlib.util import find_spec
from itertools import product

import jax
import jax_side
from throughput_plot import plot_throughput
from workload import BACKBONES, DecodingWork, Size, TrainingWork, measure_seconds

import c2c_jax
from c2c_jax.distributed import hosts
from c2c_jax.distributed.mesh import Hardware, translate_out_of_memory
from c2c_jax.storage import files

TASKS = ("train", "sample", "beam")
PEERS = ("eager", "compiled")
# Clusters on each device.
CPU_BATCHES = {"train": [1, 8], "sample": [8, 24], "beam": [4]}
ACCELERATOR_BATCHES = {"train": [1, 128, 256], "sample": [8, 256], "beam": [8, 64]}

COLUMNS = "Task,Backbone,Devices,Batch,Items/s,Tokens/s,Of peak,Compiling,Memory"


@dataclass
class PeerResult:
    items_per_second: float | None = None
    precision: str | None = None
    warm_up_seconds: float | None = None
    """Includes compilation."""
    error: str | None = None

    def format_cells(self, own_items_per_second: float) -> tuple[str, str, str]:
        if not self.items_per_second:
            return self.error or "", "", ""
        return (
            _format_number(self.items_per_second),
            f"{self.warm_up_seconds:.0f} s",
            f"{own_items_per_second / self.items_per_second:.2f}",
        )


@dataclass
class Row:
    task: str
    backbone: str
    devices: int
    batch: int
    folds: int
    precision: str
    items_per_second: float
    """Clusters in training, and otherwise utterances."""
    tokens_per_second: float
    peak_operations_per_second: float
    share_of_peak: float
    compile_seconds: float
    memory_bytes: int
    peers: dict[str, PeerResult]

    def __str__(self) -> str:
        cells = (
            self.task,
            self.backbone,
            self.devices,
            f"{self.batch} x {self.folds} folds" if self.folds > 1 else self.batch,
            _format_number(self.items_per_second),
            _format_number(self.tokens_per_second),
            f"{self.share_of_peak:.0%}",
            f"{self.compile_seconds:.1f} s",
            f"{self.memory_bytes / 1e9:.1f} GB",
            *(c for peer in self.peers.values() for c in peer.format_cells(self.items_per_second)),
        )
        return f"| {' | '.join(map(str, cells))} |"


def format_header(peers: list[str]) -> str:
    columns = COLUMNS.split(",")
    for peer in peers:
        columns += [f"Transformers {peer}, items/s", "Warm-up", "Ratio"]
    return f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|"


def measure_row(
    task: str, backbone: str, devices: int, batch: int, args: argparse.Namespace
) -> Row:
    changes = {"devices.count": devices, "devices.precision": args.precision}
    folds = args.folds if task == "train" else 1
    if task == "train":
        changes |= {"train.batch_size": batch * devices, "train.shapes": args.shapes}
        changes |= {"train.epochs": 10**6}  # The step is planned as for a long run.
        changes |= {"devices.folds_together": folds, "devices.shard_weights": args.shard_weights}
    else:
        changes |= {"generate.batch_size": batch, "model.max_tokens": args.new_tokens}
        changes |= {"generate.beam_width": args.beams if task == "beam" else None}
    config, size = c2c_jax.load_config("paper", changes), BACKBONES[backbone]
    hardware = Hardware(config.devices)
    peak = jax_side.measure_matmul_peak(hardware)
    prepare = jax_side.prepare_training if task == "train" else jax_side.prepare_decoding
    work, run, *costs = prepare(c2c_jax.read(args.input), config, size)

    run()
    own_seconds: list[float] = []

    def measure_own_run() -> None:
        own_seconds.append(measure_seconds(run))

    # One peer at a time, since the three sides together may not fit on the device.
    peers = {
        peer: measure_peer(peer, work, size, args, measure_own_run)
        if devices == 1
        else PeerResult()
        for peer in args.peers
    }
    while len(own_seconds) < args.repeats:
        measure_own_run()
    own_result = statistics.median(own_seconds)
    return Row(
        *(task, backbone, devices, batch, folds, hardware.precision),
        *(
            work.items / own_result,
            work.tokens / own_result,
            peak,
            work.count_operations(size) / own_result / peak,
        ),
        *costs,
        peers,
    )


def measure_peer(
    peer: str,
    work: TrainingWork | DecodingWork,
    size: Size,
    args: argparse.Namespace,
    measure_own_run: Callable[[], None],
) -> PeerResult:
    """Alternates `peer` with `measure_own_run`, so that variation in the load affects both."""
    device, compile_mode = _get_torch_device(), args.compile_mode if peer == "compiled" else None
    job, seconds = None, []
    try:
        import transformers_side

        start = time.perf_counter()
        job = transformers_side.prepare_job(work, size, device, compile_mode)
        warm_up_seconds = time.perf_counter() - start
        for _ in range(args.repeats):
            measure_own_run()
            seconds.append(measure_seconds(job))
        precision = str(transformers_side.find_fastest_precision(device))
        result = PeerResult(work.items / statistics.median(seconds), precision, warm_up_seconds)
    except Exception as error:  # Compilers raise many types, and none may end the run.
        traceback.print_exc()
        is_out_of_memory = "out of memory" in str(error).lower()
        result = PeerResult(
            error="out of memory" if is_out_of_memory else f"failed: {type(error).__name__}"
        )
    del job
    with suppress(Exception):  # After a device error, PyTorch raises it again here.
        transformers_side.release_memory()
    return result


def _get_torch_device() -> str | None:
    if not (find_spec("torch") and find_spec("transformers")):
        return None
    import torch

    usable = {"cpu": "cpu", "gpu": "cuda" if torch.cuda.is_available() else None}
    return usable.get(jax.default_backend())


def _format_number(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--input", default="demo:train", help="the corpus whose cluster pairs are used")
    add("--tasks", nargs="+", choices=TASKS, default=TASKS)
    add("--backbones", nargs="+", choices=BACKBONES, default=["gpt2"])
    add("--batches", nargs="+", type=int, help="clusters on each device; default: small and large")
    add("--devices", nargs="+", type=int, help="default: one, and all")
    add("--folds", type=int, default=1, choices=range(1, 6), help="trained together")
    add("--shapes", type=int, default=4, help="as config.train.shapes")
    add("--precision", choices=["bfloat16", "float32"], help="default: as the commands choose")
    add("--shard-weights", action="store_const", const=True)
    add("--new-tokens", type=int, default=16)
    add("--beams", type=int, default=4)
    add("--repeats", type=int, default=3)
    add("--peers", nargs="*", choices=PEERS, help="default: eager, and on a GPU compiled too")
    add("--compile-mode", default="reduce-overhead", help="the mode of torch.compile")
    add("--directory", type=files.as_path, default="out")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs memory too.
    jax.config.update("jax_enable_compilation_cache", False)
    hosts.initialize()
    batches = CPU_BATCHES if jax.default_backend() == "cpu" else ACCELERATOR_BATCHES
    if args.peers == [] or not (torch_device := _get_torch_device()):
        args.peers = []
    elif args.peers is None:
        args.peers = PEERS if torch_device == "cuda" else ["eager"]
    min_devices = 1 if jax.process_count() == 1 else jax.device_count()
    counts = args.devices or sorted({min_devices, jax.device_count()})
    versions = {name: version(name) for name in ("jax", "torch", "transformers") if find_spec(name)}
    machine = {"device": jax.devices()[0].device_kind, **versions}

    def print_on_leader(text: object) -> None:
        if hosts.is_leader():
            print(text, flush=True)

    print_on_leader(", ".join(f"{name} {value}" for name, value in machine.items()) + "\n")
    print_on_leader(format_header(args.peers))
    rows = []
    for task, backbone, devices in product(args.tasks, args.backbones, counts):
        for batch in args.batches or batches[task]:
            gc.collect()
            try:
                with translate_out_of_memory("measuring", "lower --batches"):
                    rows.append(row := measure_row(task, backbone, devices, batch, args))
            except c2c_jax.InputError as error:
                print_on_leader(f"| {task} | {backbone} | {devices} | {batch} | {error} |")
                continue
            print_on_leader(row)
            # After every row, so that a run which is interrupted keeps its results.
            results = json.dumps({**machine, "rows": list(map(asdict, rows))}, indent=2)
            hosts.run_on_leader(
                files.write_atomically, args.directory / "throughput.json", results + "\n"
            )
    if not rows:
        raise SystemExit("Nothing could be measured.")
    for devices, peak in {row.devices: row.peak_operations_per_second for row in rows}.items():
        print_on_leader(f"\nPeak of {devices} in {rows[0].precision}: {peak / 1e12:.3g} TFLOP/s")
    png = plot_throughput(list(map(asdict, rows)), machine["device"])
    hosts.run_on_leader(files.write_atomically, args.directory / "throughput.png", png)


if __name__ == "__main__":
    main()
