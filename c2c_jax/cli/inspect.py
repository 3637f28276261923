"""`c2c inspect` and `c2c convert`, which need no model."""

import argparse
import sys

from c2c_jax import formats
from c2c_jax.cli import files, options
from c2c_jax.formats.base import pause_garbage_collection
from c2c_jax.formats.conversion_report import format_count
from c2c_jax.formats.inspection import describe_corpus
from c2c_jax.formats.reading import check_document, read_document
from c2c_jax.storage.files import write_standard_output


def add_commands(commands: options.Commands) -> None:
    inspect = options.add_command(
        commands, "inspect", _run_inspect, "count what a file contains, and list likely mistakes"
    )
    files.add_input_options(inspect, "--format")
    convert = options.add_command(
        commands, "convert", _run_convert, "write a file in another format"
    )
    files.add_input_options(convert)
    files.add_output_options(convert)
    for command in (inspect, convert):
        command.add_argument(
            "--partition",
            choices=formats.PARTITIONS,
            help="which rows to read of a file that holds several splits; default: train",
        )


@pause_garbage_collection()
def _run_inspect(args: argparse.Namespace) -> None:
    if args.input.startswith("tfds:"):
        _print_description(formats.read(args.input))
        return
    # Every problem is listed first, even for a file that the other commands reject.
    document = read_document(args.input, args.input_format)
    if document.rows or document.invalid_rows:
        corpus = document.select_partition(args.partition).to_corpus()
        _print_description(corpus)
    check_document(document)


def _print_description(corpus: formats.Corpus) -> None:
    write_standard_output(describe_corpus(corpus, _infer_type_names(corpus)) + "\n")


def _infer_type_names(corpus: formats.Corpus) -> dict[str, str]:
    """A slot whose intents use different kinds of value has several types."""
    from c2c_jax.augmentation.slot_types import infer_slot_types
    from c2c_jax.augmentation.slot_values.pools import find_pools

    names: dict[str, dict[str, None]] = {}
    for pool, slot_type in infer_slot_types(corpus, find_pools(corpus)).items():
        for role in pool.roles:
            names.setdefault(role.slot, {})[slot_type.name] = None
    return {slot: ", ".join(type_names) for slot, type_names in names.items()}


@pause_garbage_collection()
def _run_convert(args: argparse.Namespace) -> None:
    corpus = formats.read(args.input, args.input_format, args.partition)
    losses = formats.convert(corpus, args.output, args.format, force=args.force)
    lines = [f"Wrote {format_count(len(corpus), 'utterance')} to {args.output}."]
    if losses:
        lines += ["The output cannot hold:", *(f"  {loss}" for loss in losses)]
    print(*lines, sep="\n", file=sys.stderr)
