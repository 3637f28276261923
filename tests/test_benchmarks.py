import json
import runpy
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def test_throughput_writes_a_table_figures_and_a_plot(four_devices, tmp_path):
    options = "--backbones toy --devices 2 --batches 1 --shapes 1 --repeats 1 --new-tokens 2"
    command = [sys.executable, BENCHMARKS / "throughput.py", *options.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = json.loads((tmp_path / "out" / "throughput.json").read_text())["rows"]
    assert [row["task"] for row in rows] == ["train", "sample", "beam"]
    assert all(f"| {row['task']} | toy | 2 | 1 |" in done.stdout for row in rows)
    assert (tmp_path / "out" / "throughput.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(not find_spec("transformers"), reason="needs the bench extra")
def test_a_failed_peer_is_reported_in_its_cell(tmp_path):
    options = (
        "--backbones toy --devices 1 --batches 1 --repeats 1 --new-tokens 2 --tasks sample "
        "--peers compiled eager --compile-mode unknown"
    )
    command = [sys.executable, BENCHMARKS / "throughput.py", *options.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (row,) = json.loads((tmp_path / "out" / "throughput.json").read_text())["rows"]
    assert f"| {row['peers']['compiled']['error']} |" in done.stdout
    assert row["peers"]["compiled"]["error"].startswith("failed")
    assert row["peers"]["eager"]["items_per_second"] > 0


def test_operations_are_counted_for_real_tokens_only():
    names = runpy.run_path(str(BENCHMARKS / "workload.py"))
    size, layer, head = names["Size"](2, 1), 12 * 64 * 64, 50257 * 64
    training = names["TrainingWork"]([[names["Cluster"]([1, 2, 3], [[9, 4, 0], [8, 0]])]])
    assert training.count_operations(size) == 6 * (6 * 2 * layer + 3 * head)
    decoding = names["DecodingWork"]([[1, 2, 3]], [8, 9], 0, steps=3, beams=4)
    assert decoding.count_operations(size) == 2 * ((3 + 18 * 2) * layer + 18 * head)
