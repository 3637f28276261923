"""`c2c augment`, and its two halves `c2c train` and `c2c generate`."""

import argparse
import sys
from collections.abc import Iterable

import c2c_jax
from c2c_jax import formats
from c2c_jax.cli import files, options
from c2c_jax.data.utterance import Utterance
from c2c_jax.storage.files import as_path

_SHOWN_EXAMPLE_COUNT = 10


def add_commands(commands: options.Commands) -> None:
    augment, train, generate = (
        options.add_command(commands, *command)
        for command in (
            ("augment", _run_augment, "train a generator and write new utterances"),
            ("train", _run_train, "train a generator and keep it in a work directory"),
            ("generate", _run_generate, "write new utterances with a trained generator"),
        )
    )
    for command in (augment, train):
        files.add_input_options(command)
        options.add_recipe_option(command)
    for command in (augment, generate):
        files.add_output_options(command)
        options.add_augmenting_options(command)
        command.add_argument("--only-new", action="store_true", help="leave the originals out")
    for command in (augment, train, generate):
        options.add_model_options(command, needs_workdir=command is not augment)


def _run_augment(args: argparse.Namespace) -> None:
    config, corpus = c2c_jax.load_config(args.config, args.changes), files.read_input(args)
    keywords = options.read_augmenting_options(args, corpus)
    _check_output(corpus, args)
    is_leader = options.start_jax()
    result = c2c_jax.augment(
        corpus,
        config,
        **keywords,
        seed=args.seed,
        workdir=args.workdir,
        progress=is_leader,
    )
    options.write_on_leader(_write_result, result, args)


def _run_train(args: argparse.Namespace) -> None:
    config, corpus = c2c_jax.load_config(args.config, args.changes), files.read_input(args)
    is_leader = options.start_jax()
    c2c_jax.train(corpus, args.workdir, config, seed=args.seed, progress=is_leader)
    if is_leader:
        print(f"Trained. Next: c2c generate --workdir {args.workdir} -o OUTPUT", file=sys.stderr)


def _run_generate(args: argparse.Namespace) -> None:
    from c2c_jax.augmentation.workdir import Workdir

    is_leader = options.start_jax()
    workdir = Workdir(args.workdir)
    keywords = options.read_augmenting_options(args, workdir.load_corpus())
    _check_output(workdir.load_originals(warn=False), args)
    result = c2c_jax.generate(
        args.workdir, args.changes, **keywords, seed=args.seed, progress=is_leader
    )
    options.write_on_leader(_write_result, result, args)


def _check_output(corpus: formats.Corpus, args: argparse.Namespace) -> None:
    options.check_outside_workdir(as_path(args.output), args)
    _write_output(corpus, (), args, dry_run=True)


def _write_output(
    corpus: formats.Corpus, new: Iterable[Utterance], args: argparse.Namespace, dry_run: bool
) -> int:
    """Reads the review anew, since the user may edit an output while the job runs."""
    return c2c_jax.Review(corpus, args.workdir).write_output(
        new,
        args.output,
        args.format,
        only_new=args.only_new,
        force=args.force,
        inputs=options.list_augmenting_inputs(args),
        dry_run=dry_run,
    )


def _write_result(result: "c2c_jax.Augmentation", args: argparse.Namespace) -> None:
    count = _write_output(result.originals, result.new, args, dry_run=False)
    examples = [f"  {utterance}" for utterance in result.new[:_SHOWN_EXAMPLE_COUNT]]
    summary = f"Wrote {count:,} utterances to {args.output}."
    print("", *examples, "", result.report, summary, sep="\n", file=sys.stderr)
