"""`c2c prompt`."""

import argparse
import sys

from c2c_jax.cli import files, options
from c2c_jax.storage.files import write_standard_output


def add_commands(commands: options.Commands) -> None:
    purpose = "print a request for slot values and utterances, to paste into a chat model"
    command = options.add_command(commands, "prompt", _print_prompt, purpose)
    files.add_input_options(command)
    add = command.add_argument
    add("--count", type=int, metavar="N", help="how many utterances to ask for; default: 300")
    add("--intents", metavar="A,B", help="ask only for these intents")
    add("--seed", type=int, default=0, metavar="S", help="chooses the examples shown; default: 0")


def _print_prompt(args: argparse.Namespace) -> None:
    from c2c_jax.augmentation.llm.prompts import build_prompt

    corpus = files.read_input(args)
    intents = [name.strip() for name in args.intents.split(",")] if args.intents else None
    prompt = build_prompt(corpus, count=args.count, intents=intents, seed=args.seed)
    write_standard_output(prompt)
    expected = set(intents or (utterance.intent for utterance in corpus if utterance.intent))
    if omitted := sorted(name for name in expected if f"\nintent: {name}\n" not in prompt):
        print(
            f"Not every intent fits. Run again with --intents {','.join(omitted)}", file=sys.stderr
        )
    print(
        "Paste this into a chat model, save its reply as reply.txt, and run:\n"
        f"  c2c augment {args.input} --candidates reply.txt -o OUTPUT",
        file=sys.stderr,
    )
