import re
from pathlib import Path

import pytest
from corpus_helpers import parse_utterance
from file_helpers import write_files

from c2c_jax import InputError, Utterance, read, write
from c2c_jax.formats import convert

pytestmark = pytest.mark.usefixtures("in_empty_directory")

MARKDOWN = """\
# Garden bot
## intent:order
* Send me [six](count:6) pots <!-- typed by a customer -->
<!--
- a retired example
-->
* [thyme]{"entity": "plant", "role": "gift"}, please

## regex: member
- [0-9]{6}

## lookup:plant
+ sea kale

##intent: greet
  - hi
"""


def test_sections_bullets_and_comments_are_read():
    corpus = read(write_files({"nlu.md": MARKDOWN}))
    assert [(row.line, row.utterance.intent, str(row.utterance)) for row in corpus.get_rows()] == [
        (3, "order", "Send me [six](count) pots"),
        (7, "order", "[thyme](plant.gift) , please"),
        (16, "greet", "hi"),
    ]
    assert corpus.document.lexicon.regexes == {"member": ["[0-9]{6}"]}
    assert corpus.supplied_values == {"plant.gift": [("sea", "kale")]}
    assert convert(corpus, "nlu.yml") == ["comments"]


def test_new_examples_go_under_their_intent(caplog):
    new = [
        parse_utterance("bye", "leave"),
        parse_utterance("yo", "greet"),
        parse_utterance("[two](count)", "order"),
    ]
    new.append(Utterance(["<!--"], ["O"], "order"))
    write(read(write_files({"nlu.md": MARKDOWN})) + new, "out.md")
    expected = MARKDOWN.replace("please\n", "please\n* [two](count)\n")
    assert Path("out.md").read_text() == expected + "  - yo\n\n## intent:leave\n- bye\n"
    assert "Rasa Markdown has no escape for '<!--'" in caplog.text


def test_new_example_does_not_go_into_a_comment():
    corpus = read(write_files({"nlu.md": "## intent:a\n- hi <!-- from\nlogs -->"}))
    write(corpus + [parse_utterance("yo", "a")], "out.md")
    assert [u.text for u in read("out.md")] == ["hi", "yo"]


def test_invalid_lines_are_skipped():
    corpus = read(write_files({"nlu.md": MARKDOWN + "hello\n## intnet:leave\n- bye\n"}))
    assert len(corpus) == 3
    assert [row.line for row in corpus.document.invalid_rows] == [17, 19]


@pytest.mark.parametrize(
    ("text", "message"),
    [("# Notes\n- a\n", "1: has no `## intent:"), ("## intent:a\n<!--\n- b\n", "2: the comment")],
)
def test_bad_markdown_names_its_line_and_cause(text, message):
    with pytest.raises(InputError, match=f"^{re.escape(f'a.md:{message}')}"):
        read(write_files({"a.md": text}))
