"""The input and output options."""

import argparse
import sys

from c2c_jax import formats
from c2c_jax.cli.options import add_force_option
from c2c_jax.formats.inspection import describe_skipped_rows


def add_input_options(command: argparse.ArgumentParser, *format_aliases: str) -> None:
    """Adds INPUT and `--input-format`, which also gets the option names in `format_aliases`."""
    command.add_argument(
        "input",
        metavar="INPUT",
        help="a file or directory (local or gs://), demo:train, or tfds:NAME/CONFIG:SPLIT",
    )
    command.add_argument(
        "--input-format",
        *format_aliases,
        choices=formats.FORMATS,
        metavar="FORMAT",
        help=f"default: as INPUT's extension and content show; one of {', '.join(formats.FORMATS)}",
    )


def add_output_options(command: argparse.ArgumentParser) -> None:
    """Adds `--output`, `--format` and `--force`."""
    add = command.add_argument
    add(
        "-o",
        "--output",
        required=True,
        help="a file or directory (local or gs://); - for standard output",
    )
    add(
        "--format",
        choices=formats.FORMATS,
        metavar="FORMAT",
        help=f"default: as OUTPUT's extension, or the input's; one of {', '.join(formats.FORMATS)}",
    )
    add_force_option(command)


def read_input(args: argparse.Namespace) -> formats.Corpus:
    """Returns the training rows of `args.input`, and reports the skipped rows."""
    corpus = formats.read(args.input, args.input_format)
    for line in describe_skipped_rows(corpus):
        print(line, file=sys.stderr)
    return corpus
