"""Coordination of several hosts that run one command. With one host, nothing is communicated.

Every host must make the same calls in the same order, or the others deadlock.
"""

import hashlib
import ipaddress
import os
import socket
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from c2c_jax.errors import InputError

_JOB_MISMATCH = "the hosts were given different data or settings"
_BIND_VARIABLE = "JAX_COORDINATOR_BIND_ADDRESS"
_MESSAGE_BYTES = 2048
# A host that has failed waits this long for the others to shut down, and then aborts them.
_SHUTDOWN_TIMEOUT_SECONDS = 30


def initialize() -> None:
    """Connects to the hosts that the environment names. This must precede any computation."""
    host_count = os.environ.get("C2C_HOSTS")
    if not host_count or jax.distributed.is_initialized():
        return
    # Its handler would swallow SIGTERM.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        if host_count == "auto":
            jax.distributed.initialize(shutdown_timeout_seconds=_SHUTDOWN_TIMEOUT_SECONDS)
        else:
            address, index = os.environ["C2C_COORDINATOR"], int(os.environ["C2C_HOST"])
            jax.distributed.initialize(
                address,
                int(host_count),
                index,
                cluster_detection_method="deactivate",
                coordinator_bind_address=_choose_bind_address(address) if index == 0 else address,
                shutdown_timeout_seconds=_SHUTDOWN_TIMEOUT_SECONDS,
            )
    except InputError:
        raise
    except (LookupError, ValueError) as error:
        raise InputError(
            "set C2C_HOSTS to auto on a TPU slice, or to a number with C2C_HOST=INDEX and "
            f"C2C_COORDINATOR=ADDRESS:PORT ({type(error).__name__}: {error})"
        ) from None


def _choose_bind_address(coordinator_address: str) -> str:
    """The service has no authentication, so it listens on all interfaces only on request."""
    if address := os.environ.get(_BIND_VARIABLE):
        return address
    host, port = coordinator_address.rsplit(":", 1)
    host, advice = host.strip("[]"), f"set {_BIND_VARIABLE}=LOCAL_IP:{port}"
    try:
        family, *_, socket_address = socket.getaddrinfo(host, int(port))[0]
        ip = str(socket_address[0])
        if ipaddress.ip_address(ip).is_loopback and host not in (ip, "localhost"):
            raise InputError(f"{host} resolves to {ip}, which other hosts cannot reach; {advice}")
        socket.create_server(socket_address, family=family).close()
    except OSError as error:
        cause = f"host 0 cannot listen at {coordinator_address} ({error.strerror})"
        raise InputError(f"{cause}; choose a free port, or behind NAT {advice}") from None
    return coordinator_address


def is_leader() -> bool:
    """Tells whether this is host 0, which shows progress and writes files."""
    return jax.process_index() == 0


def all_gather(value: Any) -> np.ndarray:
    """Returns each host's `value`, stacked along a new first axis."""
    if jax.process_count() == 1:
        return np.asarray(value)[None]
    return np.asarray(multihost_utils.process_allgather(np.asarray(value)))


def check_same(value: Any, cause: str = _JOB_MISMATCH, path: Any = None) -> None:
    """Raises `InputError(cause, path)` on every host unless all have the same `repr(value)`."""
    digests = all_gather(np.frombuffer(hashlib.sha256(repr(value).encode()).digest(), np.uint8))
    if (digests != digests[0]).any():
        raise InputError(cause, path)


def run_on_leader(action: Callable[..., object], *arguments: Any) -> None:
    """Calls `action(*arguments)` on host 0 while the others wait. All raise its `InputError`."""
    if jax.process_count() == 1:
        action(*arguments)
        return
    all_gather(0)  # A barrier: the others may still be reading files that `action` changes.
    message = b""
    try:
        if is_leader():
            action(*arguments)
    except InputError as error:
        message = str(error).encode(errors="replace")[:_MESSAGE_BYTES]
    received = all_gather(np.frombuffer(message.ljust(_MESSAGE_BYTES), np.uint8))[0]
    if cause := received.tobytes().decode(errors="replace").strip():
        raise InputError(cause)
