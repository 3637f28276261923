"""`c2c train-tagger`, `c2c tag` and `c2c export-tagger`."""

import argparse
import sys

import c2c_jax
from c2c_jax import formats
from c2c_jax.cli import options
from c2c_jax.cli.files import add_input_options, read_input
from c2c_jax.config import check_seed
from c2c_jax.errors import InputError
from c2c_jax.storage import outputs
from c2c_jax.tagger.text_input import PLAIN_TEXT

_MODEL_HELP = "a file that `c2c train-tagger` wrote (local or gs://)"


def add_commands(commands: options.Commands) -> None:
    purpose = "train a model that tags slots and intents"
    command = options.add_command(commands, "train-tagger", _train_tagger, purpose)
    add_input_options(command)
    add = command.add_argument
    add("-o", "--output", required=True, metavar="MODEL.safetensors", help="local or gs://")
    add("--dev", metavar="FILE", help="keep the weights that score best on it; default: the last")
    add("--seed", type=int, default=0, metavar="S", help="default: 0")
    options.add_recipe_option(command)
    options.add_force_option(command)
    command.set_defaults(changes={})
    command.epilog = f"{options.OVERRIDE_PREFIX}tagger.FIELD=VALUE changes one field of the config."

    command = options.add_command(commands, "tag", _tag, "label texts with slots and an intent")
    add = command.add_argument
    add("input", metavar="INPUT", help="a text a line, or any corpus; - for standard input")
    add("--model", required=True, metavar="MODEL.safetensors", help=_MODEL_HELP)
    add("-o", "--output", default=formats.STANDARD_OUTPUT, help="default: standard output")
    input_formats = [PLAIN_TEXT, *formats.FORMATS]
    input_help = f"default: detected; one of {', '.join(input_formats)}"
    add("--input-format", choices=input_formats, metavar="FORMAT", help=input_help)
    format_help = "default: as OUTPUT's extension, or jsonl, which has offsets and confidences"
    add("--format", choices=formats.FORMATS, metavar="FORMAT", help=format_help)
    options.add_force_option(command)

    purpose = "write a tagger as a directory that Transformers loads"
    command = options.add_command(commands, "export-tagger", _export_tagger, purpose)
    command.add_argument("model", metavar="MODEL.safetensors", help=_MODEL_HELP)
    command.add_argument("-o", "--output", required=True, metavar="DIR", help="local or gs://")
    options.add_force_option(command)


def _train_tagger(args: argparse.Namespace) -> None:
    config, training = c2c_jax.load_config(args.config, args.changes), read_input(args)
    check_seed(args.seed)
    dev = formats.read(args.dev, args.input_format, "dev") if args.dev else formats.Corpus(())
    inputs: list[formats.PathLike] = [*training.input_paths, *dev.input_paths]
    inputs += filter(None, [config.tagger.vectors])
    if args.output == formats.STANDARD_OUTPUT:
        raise InputError("--output must be a file name, not -")
    outputs.check_output(args.output, inputs=inputs, force=args.force)
    is_leader = options.start_jax()
    tagger = c2c_jax.train_tagger(training, config, dev=dev, seed=args.seed, progress=is_leader)

    def write_tagger() -> None:
        outputs.write_output(args.output, tagger.to_bytes(), inputs=inputs, force=args.force)
        if dev:
            from c2c_jax.tagger.training import score_tagger

            f1, accuracy = score_tagger(tagger, dev)
            scores = {"slot F1": f1, "intent accuracy": accuracy}
            measured = [
                f"{name} {value:.1f}" for name, value in scores.items() if value is not None
            ]
            print(f"Dev set: {', '.join(measured) or 'no labels to score'}.", file=sys.stderr)
        print(f"Wrote {args.output}.", file=sys.stderr)

    options.write_on_leader(write_tagger)


def _tag(args: argparse.Namespace) -> None:
    options.start_jax()
    tagger = c2c_jax.Tagger.load(args.model)

    def write_predictions() -> None:
        c2c_jax.tag_file(
            tagger,
            args.input,
            args.output,
            input_format=args.input_format,
            format=args.format,
            force=args.force,
            inputs=[args.model],
            progress=args.output != formats.STANDARD_OUTPUT,
        )

    options.write_on_leader(write_predictions)


def _export_tagger(args: argparse.Namespace) -> None:
    c2c_jax.Tagger.load(args.model).export(args.output, force=args.force, inputs=[args.model])
    print(f"Wrote {args.output}.", file=sys.stderr)
