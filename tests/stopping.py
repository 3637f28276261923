"""Stops `c2c` at a chosen moment. As a script: stopping.py METHOD FUNCTION CALL ARGUMENT..."""

import itertools
import pkgutil
import resource
import signal
import sys
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from c2c_jax.cli import main


class Killed(BaseException):
    """Stands in for the end of the process."""


def raise_killed(*_):
    raise Killed


@contextmanager
def stop_at(method, function_name, call_number, sigterm_handler=raise_killed):
    """Just before that call, raises a signal, `Killed` for RAISE, or for FULL fills the disk."""
    function, calls = pkgutil.resolve_name(function_name), itertools.count(1)

    def stop_and_call(*args, **kwargs):
        if next(calls) == call_number:
            if method == "FULL":
                resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
            elif method == "RAISE":
                raise_killed()
            else:
                signal.raise_signal(signal.Signals[method])
        return function(*args, **kwargs)

    # A shell starts its background jobs with SIGINT ignored.
    handlers = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: sigterm_handler}
    with patch(function_name, stop_and_call), ExitStack() as stack:
        for number, handler in handlers.items():
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


if __name__ == "__main__":
    method, function_name, call_number, *arguments = sys.argv[1:]
    with stop_at(method, function_name, int(call_number), signal.SIG_DFL):
        sys.exit(main(arguments))
