"""`c2c evaluate`."""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

import c2c_jax
from c2c_jax import formats
from c2c_jax.cli import options
from c2c_jax.cli.files import read_input
from c2c_jax.errors import InputError
from c2c_jax.storage import files, outputs


def add_commands(commands: options.Commands) -> None:
    purpose = "measure whether new utterances help a tagger's slots and intents"
    command = options.add_command(commands, "evaluate", _run_evaluate, purpose)
    add = command.add_argument
    add("--train", dest="input", required=True, metavar="FILE", help="the original utterances")
    add("--dev", metavar="FILE", help="chooses each tagger's best checkpoint; default: its last")
    add("--test", metavar="FILE", help="default: part of --train is held out")
    add("--augmented", metavar="FILE", help="what `c2c augment` wrote; default: augment now")
    add("--input-format", choices=formats.FORMATS, metavar="FORMAT", help="of train, dev and test")
    add("--json", metavar="OUT", help="write every figure here; - for standard output")
    add("--report", metavar="OUT.html", help="write a page with plots and examples here")
    options.add_force_option(command)
    options.add_recipe_option(command)
    options.add_augmenting_options(command)
    options.add_model_options(command)


def _run_evaluate(args: argparse.Namespace) -> None:
    config, train = c2c_jax.load_config(args.config, args.changes), read_input(args)
    dev = formats.read(args.dev, args.input_format, "dev") if args.dev else None
    test = formats.read(args.test, args.input_format, "test") if args.test else None
    augmented = formats.read(args.augmented) if args.augmented else None
    augmenting_options = options.read_augmenting_options(args, train)
    corpora = (corpus for corpus in (train, dev, test, augmented) if corpus is not None)
    input_paths = [path for corpus in corpora for path in corpus.input_paths]
    names = (*options.list_augmenting_inputs(args), config.tagger.vectors)
    input_paths += [files.as_path(name) for name in names if name]
    _check_outputs(args, input_paths)
    is_leader = options.start_jax()
    result = c2c_jax.evaluate(
        train,
        config,
        dev=dev or (),
        test=test,
        augmented=augmented,
        seed=args.seed,
        workdir=args.workdir,
        progress=is_leader,
        **augmenting_options,
    )
    options.write_on_leader(_write_outputs, result, args, input_paths)


def _check_outputs(args: argparse.Namespace, input_paths: list[Path]) -> None:
    if args.report == formats.STANDARD_OUTPUT:
        raise InputError("--report must name a file, not standard output")
    names = (args.json, args.report)
    paths = [files.as_path(name) for name in names if name and name != formats.STANDARD_OUTPUT]
    if len(paths) == 2 and files.paths_overlap(*paths):
        raise InputError("--json and --report name the same file", paths[0])
    for path in paths:
        options.check_outside_workdir(path, args)
        outputs.check_output(path, inputs=input_paths, force=args.force)


def _write_outputs(
    result: "c2c_jax.Evaluation", args: argparse.Namespace, input_paths: list[Path]
) -> None:
    json_text = json.dumps(result.to_json(), indent=2) + "\n"
    is_json_piped = args.json == formats.STANDARD_OUTPUT
    write_output = partial(outputs.write_output, inputs=input_paths, force=args.force)
    if args.json and not is_json_piped:
        write_output(args.json, json_text)
    if args.report:
        write_output(args.report, c2c_jax.render_page(result))
    if is_json_piped:
        print(f"\n{result}", file=sys.stderr)
    files.write_standard_output(json_text if is_json_piped else f"\n{result}\n")
