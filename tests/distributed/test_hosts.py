"""Two real processes, joined on loopback, each with two CPU devices."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from language_model import ENCODER, NEW_VALUES, save_language_model
from timeouts import HANG_TIMEOUT_SECONDS

from c2c_jax import InputError
from c2c_jax.cli import main
from c2c_jax.distributed.hosts import initialize

CHANGES = {"train.batch_size": 3, "train.max_updates": 48, "train.shapes": 1}
CHANGES |= {"devices.snapshot_seconds": 0, "devices.shard_weights": True, "tagger.dev_checks": 1}
OPTIONS = ["--config", "tiny", *(f"--config.{path}={value}" for path, value in CHANGES.items())]


@pytest.fixture
def port():
    """A loopback port that a server can bind, and that the kernel assigns to no other socket."""
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        number = reservation.getsockname()[1]
        if sys.platform != "linux":  # Only Linux lets a second socket bind the same address.
            reservation.close()
        yield number


def run_on_two_hosts(directory, port, *arguments, second_program=()):
    """Runs each host in a separate directory, and returns the exit status and log of each."""
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    environment |= {"C2C_HOSTS": "2", "C2C_COORDINATOR": f"127.0.0.1:{port}"}
    environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    hosts = []
    for index, program in enumerate([("-m", "c2c_jax"), second_program or ("-m", "c2c_jax")]):
        (host_directory := directory / f"host-{index}").mkdir(exist_ok=True)
        with (directory / f"log-{index}").open("w") as log:
            command = [sys.executable, *program, *map(str, arguments)]
            variables = environment | {"C2C_HOST": str(index)}
            hosts.append(
                subprocess.Popen(command, cwd=host_directory, env=variables, stdout=log, stderr=log)
            )
    try:
        return [
            (host.wait(HANG_TIMEOUT_SECONDS), (directory / f"log-{index}").read_text())
            for index, host in enumerate(hosts)
        ]
    finally:
        for host in hosts:
            host.kill()


def test_two_hosts_stop_resume_and_write_what_one_host_writes(four_devices, tmp_path, port):
    command = ["evaluate", "--train", "demo:train", "--count", "200", *OPTIONS]
    model = save_language_model(tmp_path / "model")
    command += [f"--config.invent.model={model}", "--config.invent.rounds=1"]
    command += [f"--config.invent.encoder={ENCODER}"]
    command += ["--config.generate.invented_weight=1", "--config.invent.paraphrase_rounds=0"]
    assert main([*command, "--json", str(tmp_path / "single_host.json")]) == 0

    command += ["--json", "out.json", "--workdir", tmp_path / "work"]
    stop = (
        Path(__file__).parents[1] / "stopping.py",
        "SIGTERM",
        "c2c_jax.training.snapshots.CheckpointManager.maybe_save",
        "1",
    )
    stopped_hosts = run_on_two_hosts(tmp_path, port, *command, second_program=stop)
    assert all(status for status, _ in stopped_hosts)
    (status, log), (other_status, other_log) = run_on_two_hosts(tmp_path, port, *command)
    assert (status, other_status) == (0, 0), log + other_log
    assert "| 24/48" in log
    assert "| 0/48" not in log
    assert "Training" not in other_log
    assert not list((tmp_path / "host-1").iterdir())
    single_host, two_hosts = (
        json.loads((tmp_path / name).read_text())
        for name in ("single_host.json", "host-0/out.json")
    )
    assert two_hosts == single_host
    (path,) = (tmp_path / "work").rglob("inventions.json")
    lexicon = json.loads(path.read_text())
    values = {value.title() for pool in lexicon["values"] for value in pool["values"]}
    # The reference encoder is random, and rejects some.
    assert len(values & set(NEW_VALUES)) >= len(NEW_VALUES) / 2


def test_hosts_with_separate_work_directories_exit_2(tmp_path, port):
    for status, log in run_on_two_hosts(
        tmp_path, port, "train", "demo:train", "--workdir", "work", *OPTIONS
    ):
        assert status == 2
        assert "every host must see one work directory" in log


@pytest.mark.parametrize("hosts", ["2", "many"])
def test_incomplete_host_variables_are_an_error(hosts, monkeypatch, capsys):
    monkeypatch.setenv("C2C_HOSTS", hosts)
    assert main(["augment", "demo:train", "-o", "-", *OPTIONS]) == 2
    assert "C2C_COORDINATOR=ADDRESS:PORT" in capsys.readouterr().err


@pytest.fixture
def get_bind_address(monkeypatch):
    def get(coordinator):
        for name, value in {"HOSTS": "2", "HOST": "0", "COORDINATOR": coordinator}.items():
            monkeypatch.setenv(f"C2C_{name}", value)
        monkeypatch.setattr("jax.distributed.initialize", connect := Mock())
        initialize()
        return connect.call_args.kwargs["coordinator_bind_address"]

    return get


def test_host_0_binds_only_the_coordinator_address_unless_told(get_bind_address, monkeypatch, port):
    address = f"127.0.0.1:{port}"
    with (
        socket.create_server(("127.0.0.1", port)),
        pytest.raises(InputError, match=f"host 0 cannot listen at {address} .*in use"),
    ):
        get_bind_address(address)
    assert get_bind_address(address) == address
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", "127.0.0.1:8477")
    assert get_bind_address(address) == "127.0.0.1:8477"


def test_a_hostname_that_resolves_to_loopback_is_an_error(get_bind_address, monkeypatch):
    entry = (socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.1.1", 8476))
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, port: [entry])
    with pytest.raises(InputError, match=r"node resolves to 127.0.1.1.*BIND_ADDRESS=LOCAL_IP:8476"):
        get_bind_address("node:8476")
