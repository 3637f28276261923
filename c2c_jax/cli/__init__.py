"""The `c2c` command. JAX is imported only after the arguments and the input are validated."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr
from importlib.metadata import version
from typing import Any, NoReturn, TextIO, cast

from c2c_jax.cli import augment, evaluate, inspect, prompt, tag
from c2c_jax.cli.options import OVERRIDE_PREFIX
from c2c_jax.errors import InputError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


class _BestEffortStream:
    """Standard error that discards output once it is closed, so that the job still finishes."""

    def __init__(self, stream: TextIO):
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            _redirect_to_null(self._stream.fileno())
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command line `argv`, by default the process's own, and returns the exit status."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # Closed at startup, as by `2>&-`.
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_WRONLY), "w"))
    with redirect_stderr(cast(TextIO, _BestEffortStream(sys.stderr))):
        try:
            _run_command(sys.argv[1:] if argv is None else argv)
        except InputError as error:
            print(f"c2c: {error}", file=sys.stderr)
            return 2
        except BrokenPipeError:  # The reader of standard output has exited, as `head` does.
            _redirect_to_null(sys.stdout.fileno())
            return 128 + signal.SIGPIPE
        except KeyboardInterrupt:
            print("c2c: interrupted", file=sys.stderr)
            return 128 + signal.SIGINT
    return 0


def _run_command(argv: Sequence[str]) -> None:
    arguments, changes = _split_overrides(argv)
    args = _build_parser().parse_args(arguments)
    if changes and "changes" not in args:
        option = OVERRIDE_PREFIX + next(iter(changes))
        raise InputError(f"this command takes no config, so no {option}")
    args.changes = changes
    args.run(args)
    sys.stdout.flush()


def _redirect_to_null(descriptor: int) -> None:
    """Lets the interpreter flush a broken stream at exit without reporting an error."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def _split_overrides(argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Separates each `--config.SECTION.FIELD=VALUE` from the arguments for argparse."""
    arguments, changes = [], {}
    remaining = iter(argv)
    for argument in remaining:
        if argument.startswith(OVERRIDE_PREFIX):
            path, equals, value = argument.removeprefix(OVERRIDE_PREFIX).partition("=")
            changes[path] = value if equals else next(remaining, "")
            if not changes[path]:
                raise InputError(f"{OVERRIDE_PREFIX}{path} needs a value")
        else:
            arguments.append(argument)
    return arguments, changes


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="c2c", description="Writes more labelled utterances for slot filling.")
    parser.add_argument("--version", action="version", version=f"c2c-jax {version('c2c-jax')}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in (augment, evaluate, tag, prompt, inspect):
        module.add_commands(commands)
    return parser
