import subprocess
import sys
import time
from unittest.mock import Mock

import pytest
from timeouts import HANG_TIMEOUT_SECONDS

from c2c_jax.errors import InputError
from c2c_jax.storage import locks
from c2c_jax.storage.files import as_path


@pytest.fixture(autouse=True)
def short_lease(monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.5)


@pytest.mark.parametrize("is_local", [True, False])
def test_one_holder_at_a_time(is_local, tmp_path, bucket, monkeypatch):
    # On this clock a lease lasts HANG_TIMEOUT_SECONDS, so load cannot make a renewal late.
    rate = locks.LEASE_SECONDS / HANG_TIMEOUT_SECONDS
    clock = Mock(monotonic=lambda: time.monotonic() * rate, sleep=Mock(wraps=time.sleep))
    monkeypatch.setattr(locks, "time", clock)
    directory = tmp_path if is_local else as_path(bucket)
    first, second, third = (locks.make_lock(directory) for _ in range(3))
    assert first.acquire()
    assert not second.acquire()
    first.check_held()
    first.release()
    clock.sleep.reset_mock()
    assert third.acquire()
    clock.sleep.assert_not_called()
    third.release()


def test_a_lease_is_renewed_before_it_expires(bucket, monkeypatch):
    lease = locks.make_lock(as_path(bucket))
    monkeypatch.setattr(lease._released, "wait", wait := Mock(return_value=True))
    assert lease.acquire()
    lease.release()
    (renewal_interval,) = wait.call_args.args
    assert renewal_interval < locks.LEASE_SECONDS / 2


def test_killing_the_holder_releases_a_local_lock(tmp_path):
    script = (
        "import pathlib, sys; from c2c_jax.storage.locks import make_lock;"
        "lock = make_lock(pathlib.Path(sys.argv[1])); print(lock.acquire(), flush=True); input()"
    )
    command = [sys.executable, "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"True\n"
        assert not locks.make_lock(tmp_path).acquire()
        holder.kill()
    assert locks.make_lock(tmp_path).acquire()


def test_an_expired_lease_is_taken_over_and_its_holder_notices(bucket, cloud_storage, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(locks._Lease, "_renew_until_released", lambda _: None)
        stalled = locks.make_lock(as_path(bucket))
        assert stalled.acquire()
    successor = locks.make_lock(as_path(bucket))
    assert successor.acquire()
    with pytest.raises(InputError, match="another job took it over"):
        stalled.check_held()
    stalled.release()
    successor.check_held()
    successor.release()
    assert not cloud_storage.read_files(bucket)


def test_only_one_job_wins_a_race_for_a_lease(bucket, cloud_storage):
    def write_first(action, _):
        if action == "write":
            cloud_storage.put_files(bucket, {locks.LOCK_NAME: "rival"})

    cloud_storage.refuse = write_first
    assert not locks.make_lock(as_path(bucket)).acquire()
    assert cloud_storage.read_files(bucket) == {locks.LOCK_NAME: "rival"}
