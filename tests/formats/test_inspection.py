import subprocess
import sys
from pathlib import Path

import pytest
from file_helpers import write_files

from c2c_jax import read
from c2c_jax.cli import main
from c2c_jax.formats.inspection import describe_corpus

pytestmark = pytest.mark.usefixtures("in_empty_directory")

COLUMNS = """\
# intent = fly
to O
rome B-city

# intent = fly
from O
oslo I-city

# intent = fly
To O
Rome B-City

hello O
"""


def test_inspect_counts_and_finds_mistakes(capsys):
    assert main(["inspect", write_files({"a": COLUMNS})]) == 0
    totals, intents, slots, mistakes = capsys.readouterr().out.split("\n\n")
    assert totals.splitlines() == [
        "Format:     conll; columns token | tag; BIO tags",
        "Utterances: 4 (3 with slots)",
        "Intents:    1",
        "Slots:      2",
        "Values:     3",
        "Frames:     3",
    ]
    assert intents.split()[-2:] == ["fly", "3"]
    assert slots.split()[-5:] == ["city", "2", "2", "0", "city"]
    assert mistakes.splitlines() == [
        "4 likely mistakes:",
        "a:7: orphan I-city on 'oslo': no B-city precedes it",
        "    from [oslo](city)",
        "a:10: the same text is labeled to [rome](city) at line 2",
        "    To [Rome](City)",
        "a:10: the slot 'City' differs only in case or punctuation from 'city' at line 2",
        "    To [Rome](City)",
        "a:13: no intent",
        "    hello",
    ]


def test_inspect_summarizes_valid_rows_that_are_not_read(capsys):
    table = "text,intent,split\nto rome,fly,train\n,fly,train\nhi,fly,test\n"
    assert main(["inspect", write_files({"a.txt": table}), "--format", "csv"]) == 0
    report = capsys.readouterr().out
    assert "1 row with no text, from a.txt:3\n" in report
    assert "1 row of the test partition, from a.txt:4\n" in report


def test_every_invalid_row_and_rasa_disagreement_is_quoted():
    lines = [
        "- pay $[35](amount)",
        r"- open C:\users",
        *(f"- hi {i}\n    ho {i}" for i in range(30)),
    ]
    text = "nlu:\n- intent: a\n  examples: |\n" + "".join(f"    {line}\n" for line in lines)
    *_, skipped, mistakes = describe_corpus(read(write_files({"a.yml": text}))).split("\n\n")
    assert skipped.splitlines()[2::2] == [f"    ho {i}" for i in range(30)]
    assert skipped.splitlines()[1].startswith("a.yml:7: the example does not start with `- `")
    assert mistakes.splitlines()[1:] == [
        "a.yml:4: '35' is not whole tokens for Rasa's WhitespaceTokenizer",
        "    pay $[35](amount)",
        r"a.yml:5: Rasa rejects an all-ASCII file with this \u; write the backslash as \u005c",
        r"    - open C:\users",
    ]


def test_a_doubled_annotation_is_not_also_reported_as_misaligned():
    text = "nlu:\n- intent: a\n  examples: |\n    - [pens](item)[pens](item)\n"
    assert (
        describe_corpus(read(write_files({"a.yml": text}))).splitlines()[-3] == "1 likely mistake:"
    )


def test_slot_types_add_a_column():
    slot_table = describe_corpus(read(write_files({"a": COLUMNS})), {"city": "location"}).split(
        "\n\n"
    )[2]
    assert [line.split()[-1] for line in slot_table.splitlines()] == ["Type", "-", "location"]


def test_convert_reports_losses(capsys):
    assert main(["convert", write_files({"a": COLUMNS}), "-o", "b.json", "--format", "pairs"]) == 0
    assert capsys.readouterr().err.splitlines() == [
        "Wrote 4 utterances to b.json.",
        "The output cannot hold:",
        "  the intent of 3 utterances",
    ]
    assert Path("b.json").read_text().startswith('[\n[["to", "rome"], ["O", "B-city"]],\n')


def test_inspect_and_convert_import_no_slow_library():
    script = (
        "import sys; from c2c_jax.cli import main; "
        "assert main(['inspect', 'demo:train']) == 0; "
        "assert main('convert demo:train -o a.yml'.split()) == 0; "
        "assert not {'jax', 'numpy', 'tensorflow_datasets'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
