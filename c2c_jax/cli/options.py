"""The options and helpers that several commands share."""

import argparse
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import c2c_jax
from c2c_jax import formats
from c2c_jax.config import list_recipes
from c2c_jax.errors import InputError
from c2c_jax.storage.files import as_path
from c2c_jax.tagger.text_input import Text, read_texts

OVERRIDE_PREFIX = "--config."

Commands: TypeAlias = "argparse._SubParsersAction[Any]"


def add_command(
    commands: Commands, name: str, run: Callable[[argparse.Namespace], None], purpose: str
) -> argparse.ArgumentParser:
    """Adds the subcommand `name`, which calls `run`. `purpose` is its lower-case help line."""
    command = commands.add_parser(
        name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.", allow_abbrev=False
    )
    command.set_defaults(run=run)
    return command


def add_recipe_option(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--config",
        default="default",
        metavar="NAME_OR_PATH",
        help=f"a Python file, or one of: {', '.join(list_recipes())}",
    )


def add_model_options(command: argparse.ArgumentParser, needs_workdir: bool = False) -> None:
    """Adds `--seed` and `--workdir`, and lets `command` accept config overrides."""
    command.add_argument("--seed", type=int, default=0, metavar="S", help="default: 0")
    command.add_argument(
        "--workdir",
        type=_parse_path,
        required=needs_workdir,
        metavar="DIR",
        help="stores what is trained (local or gs://)",
    )
    command.set_defaults(changes={})
    command.epilog = (
        f"{OVERRIDE_PREFIX}SECTION.FIELD=VALUE changes one field of the config, "
        f"as in {OVERRIDE_PREFIX}generate.beam_width=4."
    )


def add_force_option(command: argparse.ArgumentParser) -> None:
    """Adds `--force`, whose value is the `force` argument of `check_output` and `write_output`."""
    command.add_argument(
        "--force",
        action="store_true",
        help="replace an existing file even if it is not an unedited earlier output",
    )


def _parse_path(name: str) -> Path:
    try:
        return as_path(name)
    except InputError as error:  # argparse would replace the message of a ValueError.
        raise argparse.ArgumentTypeError(str(error)) from None


def add_augmenting_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--count", type=int, metavar="N", help="how many new utterances to make")
    add = command.add_argument
    add("--values", metavar="FILE", help="your own lists, types or patterns of slot values")
    add("--intents", type=_split_names, metavar="A,B", help="augment only these intents")
    add("--balance", action="store_true", help="give small intents more, towards equal sizes")
    add("--candidates", metavar="FILE", help="a chat model's reply to `c2c prompt`, or a data set")
    add("--unlabelled", metavar="FILE", help="texts to pseudo-label, such as a log")


def _split_names(names: str) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()]


def read_values(args: argparse.Namespace, corpus: formats.Corpus) -> Mapping[str, Any]:
    return formats.read_values(args.values, corpus) if args.values else {}


def read_augmenting_options(args: argparse.Namespace, corpus: formats.Corpus) -> dict[str, Any]:
    """Returns the keyword arguments for `augment`, reading the files that the options name."""
    return {
        "values": read_values(args, corpus),
        "count": args.count,
        "intents": args.intents,
        "balance": args.balance,
        "candidates": c2c_jax.read_candidates(args.candidates, corpus) if args.candidates else None,
        "unlabelled": _open_texts(args.unlabelled) if args.unlabelled else None,
    }


def _open_texts(path: str) -> Iterator[Text]:
    """Reads the first text now, so that a bad file is reported before training."""
    texts = read_texts(path)
    if (first_text := next(texts, None)) is None:
        raise InputError("is empty; expected one text a line", path)
    return chain([first_text], texts)


def list_augmenting_inputs(args: argparse.Namespace) -> list[str]:
    """Returns the files that the options of `add_augmenting_options` name."""
    return [path for path in (args.values, args.candidates, args.unlabelled) if path]


def check_outside_workdir(output: Path, args: argparse.Namespace) -> None:
    """Raises `InputError` if `output` is part of `args.workdir`."""
    if args.workdir:
        from c2c_jax.augmentation.workdir import Workdir

        Workdir(args.workdir).check_output(output)


def start_jax() -> bool:
    """Connects the hosts and enables the compilation cache. Returns whether this is host 0."""
    import jax

    from c2c_jax.distributed import hosts

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
        jax.config.update("jax_compilation_cache_dir", str(cache_directory / "c2c-jax"))
    sys.unraisablehook = _report_unraisable
    hosts.initialize()
    return hosts.is_leader()


def write_on_leader(write: Callable[..., None], *arguments: Any) -> None:
    """Calls `write` on host 0. Every host raises its `InputError`, if any."""
    from c2c_jax.distributed import hosts

    hosts.run_on_leader(write, *arguments)


def _report_unraisable(failure: "sys.UnraisableHookArgs") -> None:
    """Hides the traceback that each pending write prints after a checkpoint has failed."""
    if str(failure.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(failure)
