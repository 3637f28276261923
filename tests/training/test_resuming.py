"""A stopped job resumes, and writes the same output as an uninterrupted one."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from stopping import Killed, stop_at

import c2c_jax
from c2c_jax.cli import main
from c2c_jax.training import checkpoints
from c2c_jax.training.snapshots import CheckpointManager

CORPUS = c2c_jax.read("demo:train")
MAYBE_SAVE = "c2c_jax.training.snapshots.CheckpointManager.maybe_save"
CHANGES = {"train.folds": 2, "train.max_updates": 120, "train.shapes": 1, "model.dropout": 0.1}
CHANGES |= {"generate.batch_size": 4, "devices.count": 1, "devices.folds_together": 2}
OPTIONS = ["--config", "tiny", *(f"--config.{path}={value}" for path, value in CHANGES.items())]
ALWAYS, NEVER = (f"--config.devices.snapshot_seconds={seconds}" for seconds in (0, 1000))


def kill_after(monkeypatch, call_count):
    """Returns the steps that `maybe_save` is called with from now on."""
    steps, maybe_save = [], CheckpointManager.maybe_save

    def save_and_count(manager, step, *args, **kwargs):
        maybe_save(manager, step, *args, **kwargs)
        steps.append(step)
        if len(steps) == call_count:
            raise Killed

    monkeypatch.setattr(CheckpointManager, "maybe_save", save_and_count)
    return steps


def get_first_progress(stderr):
    match = re.search(r"(Training|Generating).*?\| (\d+)/", stderr)
    return match and f"{match[1]} from {match[2]}"


def test_every_way_of_stopping_resumes_to_the_same_bytes(in_empty_directory, capsys):
    command = ["augment", "demo:train", *OPTIONS]
    assert main([*command, "-o", "whole.jsonl"]) == 0
    command += ["-o", "resumed.jsonl", "--workdir", "work"]

    def run_subprocess(method, function, call, snapshots):
        script = [sys.executable, Path(__file__).parents[1] / "stopping.py", method, function]
        result = subprocess.run([*script, str(call), *command, snapshots], capture_output=True)
        assert b"Traceback" not in result.stderr
        return result.returncode, result.stderr.decode()

    def run_in_process(method, function, call, snapshots):
        capsys.readouterr()
        try:
            with stop_at(method, function, call):
                status = main([*command, snapshots])
        except Killed:
            status = "killed"
        return status, get_first_progress(capsys.readouterr().err)

    assert run_subprocess("SIGKILL", "pathlib.Path.replace", 1, NEVER) == (-signal.SIGKILL, "")
    assert run_in_process("SIGTERM", MAYBE_SAVE, 1, NEVER) == ("killed", "Training from 0")
    assert run_in_process("SIGINT", MAYBE_SAVE, 1, NEVER) == (130, "Training from 24")
    status, stderr = run_subprocess("FULL", MAYBE_SAVE, 2, ALWAYS)
    assert (status, get_first_progress(stderr)) == (2, "Training from 48")
    assert stderr.endswith("c2c: work/snapshots/fold-0/96: cannot be written (File too large)\n")

    # Earlier releases wrote these names, and their snapshots must still resume.
    names = checkpoints.load(Path("work/snapshots/fold-0/72"))
    assert {re.sub("/(backbone|duplication|cues).*", "", name) for name in names} == {
        "0/trained",
        *(f"0/optimiser/1/{field}" for field in ("count", "mu", "nu")),
        "1",
    }

    # Between the two folds' final checkpoints.
    save = "c2c_jax.training.checkpoints.save"
    assert run_in_process("RAISE", save, 6, ALWAYS) == ("killed", "Training from 72")
    assert run_in_process("RAISE", MAYBE_SAVE, 2, ALWAYS) == ("killed", "Training from 120")
    assert not Path("resumed.jsonl").exists()

    assert main(command) == 0
    assert re.fullmatch(r"Generating from [1-9]\d*", get_first_progress(capsys.readouterr().err))
    assert Path("resumed.jsonl").read_bytes() == Path("whole.jsonl").read_bytes()


def test_a_snapshot_resumes_on_another_number_of_devices(four_devices, tmp_path, monkeypatch):
    config = c2c_jax.load_config("tiny", CHANGES)
    c2c_jax.train(CORPUS, tmp_path / "whole", config)
    config = config.override({"devices.snapshot_seconds": 0})
    steps = kill_after(monkeypatch, call_count=4)
    with pytest.raises(Killed):
        c2c_jax.train(CORPUS, tmp_path / "resumed", config)
    other = config.override(
        {"devices.count": 2, "devices.folds_together": 1, "devices.shard_weights": True}
    )
    c2c_jax.train(CORPUS, tmp_path / "resumed", other)
    assert not (tmp_path / "resumed" / "snapshots").exists()
    assert steps == [24, 48, 72, 96, 120, 120]
    whole, resumed = (
        checkpoints.load(tmp_path / name / "checkpoints" / "fold-1")["backbone/tokens"]
        for name in ("whole", "resumed")
    )
    np.testing.assert_allclose(resumed, whole, atol=1e-4)


def test_an_evaluation_resumes_within_an_arm(tmp_path, monkeypatch):
    changes = {"devices.snapshot_seconds": 0, "tagger.updates": 20, "tagger.dev_checks": 2}
    config = c2c_jax.load_config("tiny", changes)
    parts = {"dev": CORPUS[1::6], "test": CORPUS[3::6], "augmented": CORPUS[5::6]}

    def run_evaluation(workdir):
        return c2c_jax.evaluate(CORPUS[::2], config, **parts, workdir=workdir).to_json()

    whole, steps = run_evaluation(None), kill_after(monkeypatch, call_count=3)
    with pytest.raises(Killed):
        run_evaluation(tmp_path)
    assert run_evaluation(tmp_path) == whole
    assert steps == [10, 20] * 3
    assert not (tmp_path / "evaluation" / "snapshots").exists()
