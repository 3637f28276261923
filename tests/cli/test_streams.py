"""Closed and full standard streams."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("in_empty_directory")


@pytest.fixture
def broken_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def run_convert(output, wrapper=(), **options):
    command = [*wrapper, sys.executable, "-m", "c2c_jax", "convert", "demo:train", "-o", output]
    return subprocess.run(command, **options)


def test_a_closed_reader_ends_the_command_silently(broken_pipe):
    result = run_convert("-", stdout=broken_pipe, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (141, b"")


def test_a_broken_standard_error_does_not_fail_the_command(broken_pipe):
    assert run_convert("out.csv", stderr=broken_pipe).returncode == 0
    assert Path("out.csv").exists()


def test_messages_for_a_closed_standard_error_stay_out_of_the_output():
    # A `preexec_fn` can deadlock, since this process has threads.
    result = run_convert("-", ["sh", "-c", 'exec "$@" 2>&-', "sh"], stdout=subprocess.PIPE)
    assert (result.returncode, result.stdout.count(b"\n")) == (0, 150)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_behind_standard_output_prints_one_line():
    with Path("/dev/full").open("wb") as device:
        result = run_convert("-", stdout=device, stderr=subprocess.PIPE)
    assert result.returncode == 2
    assert result.stderr == b"c2c: standard output: No space left on device\n"
