"""Written files are checked with independent statements of Rasa's and MASSIVE's parsing rules."""

import random
import re
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from corpus_helpers import parse_utterance
from file_helpers import write_files

from c2c_jax import InputError, Utterance, read, write
from c2c_jax.formats.markup import MASSIVE, RASA

pytestmark = pytest.mark.usefixtures("in_empty_directory")

HEADER = "nlu:\n- intent: pay\n  examples: |\n"


def load_as_rasa(path):
    """Returns each example's text and its entities' offsets."""
    content = Path(path).read_text()
    if content.isascii():
        content = content.encode().decode("raw_unicode_escape")
        content = content.encode("utf-16", "surrogatepass").decode("utf-16")
    examples = []
    for line in yaml.safe_load(content)["nlu"][0]["examples"].splitlines():
        if line.startswith("-"):
            rest, text, entities = line[1:].strip(), "", []
            while match := re.search(r"\[([^\]]+)\](\([^)]+\)|\{[^}]+\}|\[.*?\])", rest):
                text += rest[: match.start()] + match[1]
                if match[2][0] != "[":
                    entities.append((len(text) - len(match[1]), len(text)))
                rest = rest[match.end() :]
            examples.append((text + rest, entities))
    return examples


def find_rasa_token_edges(text):
    """Returns the start and end offsets of tokens, for texts whose symbols are valid in a URL."""
    starts, ends = set(), set()
    for word in re.finditer(r"\S+", text):
        kept = [i for i in range(*word.span()) if text[i].isalnum() or text[i] in "_#@&"]
        if kept:
            keeps_symbol = text[kept[0]].isdigit() and kept[0] > word.start()
            starts.add(kept[0] - keeps_symbol)
            ends.add(kept[-1] + 1)
    return starts, ends


def label_as_massive(annotated):
    labels, slot, words = [], None, iter(annotated.split())
    for word in words:
        if word[0] == "[":
            slot = word[1:]
            next(words)
        else:
            labels.append((word.removesuffix("]"), slot))
            slot = None if word[-1] == "]" else slot
    return labels


def make_generated(markup):
    return replace(parse_utterance(markup, "pay"), extra={"origin": {}})


def write_extended(original, *new):
    write(read(write_files({"in.yml": HEADER + original})) + new, "out.yml")
    return Path("out.yml").read_text().removeprefix(HEADER + original)


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("send $ [35](amount) .", "send $ [35](amount)."),
        ("send [$ 35](amount) , now", "send [$35](amount), now"),
        ("add [15 %](tip) .", "add [15](tip)%."),
        ("( [35](amount) )", "( [35](amount))"),
    ],
)
def test_generated_entity_is_whole_rasa_tokens(markup, expected):
    assert (
        write_extended("    - pay $[9](amount)\n", make_generated(markup)) == f"    - {expected}\n"
    )


def test_random_generated_entities_are_whole_rasa_tokens():
    rng = random.Random(0)
    words = ["35", "pay", "x2", *"$().,-/!#"]
    chunks = [
        [(rng.choice([None, "s"]), rng.choices(words, k=rng.randint(1, 3))) for _ in range(4)]
        for _ in range(300)
    ]
    new = [Utterance.from_chunks(each, "pay", {"origin": {}}) for each in chunks]
    write_extended("    - $[9](s)-[a](s)/b\n", *new)
    examples = load_as_rasa("out.yml")[1:]
    assert len(examples) > 50  # A value of only symbols has no valid form.
    for text, entities in examples:
        starts, ends = find_rasa_token_edges(text)
        assert all(start in starts and end in ends for start, end in entities), text


def test_conversion_keeps_the_extent_of_original_spans():
    write(
        read(write_files({"a.csv": "text,intent\nadd [15%](tip) to $[35](amount),pay\n"})), "a.yml"
    )
    assert Path("a.yml").read_text().endswith("- add [15%](tip) to $ [35](amount)\n")


def test_brackets_before_an_entity_do_not_hide_it_from_rasa():
    write(read(write_files({"a.csv": "text,intent\n[note][Paris](city) a[1][2],pay\n"})), "a.yml")
    assert load_as_rasa("a.yml") == [("[note] Paris a[1] [2]", [(7, 12)])]


@pytest.mark.parametrize(
    ("original", "original_text"),
    [("hi", "hi"), ("café", "café"), (r"caf\u00e9 \ud83d\ude42", "café 🙂"), (r"é \u00e9",) * 2],
)
@pytest.mark.parametrize("new_text", [r"C:\users", r"\\Users\u0041", "naïve🙂", "\\é"])
def test_rasa_and_the_reader_agree_on_backslashes(original, original_text, new_text):
    write_extended(f"    - {original}\n", Utterance([new_text], ["O"], "pay"))
    assert [text for text, _ in load_as_rasa("out.yml")] == [original_text, new_text]
    rows = read("out.yml").get_rows()
    assert [row.annotated_text.text for row in rows] == [original_text, new_text]


def test_new_ascii_file_with_a_backslash_is_valid_for_rasa():
    write([Utterance([r"C:\users"], ["B-path"], "pay")], "a.yml")
    assert load_as_rasa("a.yml") == [(r"C:\users", [(0, 8)])]


def test_lines_that_rasa_skips_are_skipped():
    lines = ["- one", "  - too deep", "no dash", "-two", "# comment"]
    corpus = read(write_files({"a.yml": HEADER + "".join(f"    {line}\n" for line in lines)}))
    assert [u.text for u in corpus] == [text for text, _ in load_as_rasa("a.yml")] == ["one", "two"]
    assert [row.line for row in corpus.document.invalid_rows] == [5, 6]


def test_massive_finds_slots_next_to_punctuation():
    annotated = MASSIVE.render(RASA.parse("to [New York](city), for $[35](amount)"))
    assert label_as_massive(annotated) == [
        *[("to", None), ("New", "city"), ("York", "city"), (",", None)],
        *[("for", None), ("$", None), ("35", "amount")],
    ]


def test_text_that_massive_would_read_as_a_slot_is_refused():
    corpus = read(write_files({"a.csv": "text,intent\n[sic] to [Oslo](city),fly\n"}))
    with pytest.raises(InputError, match=r"a\.csv:2: MASSIVE markup has no escape"):
        write(corpus, "a.jsonl", "massive")
