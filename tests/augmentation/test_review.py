import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from corpus_helpers import parse_utterance

import c2c_jax
from c2c_jax import InputError
from c2c_jax.augmentation.review import Review

pytestmark = pytest.mark.usefixtures("in_empty_directory")

NLU = """nlu:
# Travel
- intent: book
  examples: |
    - fly to [paris](city)
    - a ticket to [rome](city)
"""
ORIGINALS = [
    parse_utterance("fly to [paris](city)", "book"),
    parse_utterance("a ticket to [rome](city)", "book"),
]
KEPT, DELETED, MISSPELLED, CORRECTED, LATER, ADDED = (
    parse_utterance(markup, "book")
    for markup in (
        "fly to [bern](city)",
        "walk me into [banana](city)",
        "i need a flihgt to [oslo](city)",
        "i need a flight to [oslo](city)",
        "get me to [riga](city)",
        "any seats left",
    )
)
NEW = [KEPT, DELETED, MISSPELLED]


@pytest.fixture(autouse=True)
def input_file(in_empty_directory):
    Path("nlu.yml").write_text(NLU)


def run_job(new=NEW, output="out.yml", workdir="work", **options):
    """Does what `c2c augment` does if the pipeline generates `new`, and reads the output."""
    corpus = c2c_jax.read("nlu.yml")
    Review(corpus, workdir).write_output((), output, dry_run=True, **options)
    count = Review(corpus, workdir).write_output(new, output, **options)
    written = list(c2c_jax.read(output))
    assert count == len(written)
    return written


def replace_text(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def edit_yaml(path="out.yml"):
    replace_text(path, f"    - {DELETED}\n", "")
    replace_text(path, "flihgt", "flight")


@pytest.mark.parametrize("only_new", [False, True])
@pytest.mark.parametrize("format", ["rasa", "jsonl", "csv", "conll", "massive", "seq"])
def test_deletions_and_edits_last_in_every_format(format, only_new):
    suffix = {"rasa": ".yml", "massive": ".jsonl", "seq": ""}.get(format, f".{format}")
    options = {"output": f"out{suffix}", "format": format, "only_new": only_new}
    run_job(**options)
    reviewed = [*([] if only_new else ORIGINALS), KEPT, CORRECTED]
    c2c_jax.write(reviewed, f"edited{suffix}", format)
    shutil.rmtree("out", ignore_errors=True)
    shutil.move(f"edited{suffix}", f"out{suffix}")
    assert run_job(**options) == reviewed
    assert run_job(**options) == reviewed
    assert run_job([DELETED, LATER], **options) == [*reviewed, LATER]
    assert run_job(output="other.jsonl") == [*ORIGINALS, KEPT, CORRECTED]


def test_edited_output_keeps_its_bytes():
    run_job()
    edit_yaml()
    replace_text("out.yml", "# Travel", "# Reviewed")
    replace_text("out.yml", "fly to [paris](city)", "fly  to [Paris](city:PAR)")
    expected = Path("out.yml").read_text()
    for _ in range(2):
        run_job()
        assert Path("out.yml").read_text() == expected
    summary = str(Review(c2c_jax.read("nlu.yml"), "work"))
    assert summary == "Kept your review: 1 edited, 2 rejected."


def test_changed_label_and_added_example_reach_other_outputs():
    run_job()
    replace_text("out.yml", "[bern](city)\n", f"[bern](town)\n    - {ADDED}\n")
    relabeled = parse_utterance("fly to [bern](town)", "book")
    assert run_job(output="other.csv", only_new=True) == [relabeled, DELETED, MISSPELLED, ADDED]


def test_template_or_value_found_only_in_deleted_examples_is_rejected_too():
    run_job()
    edit_yaml()
    similar = [
        parse_utterance(m, "book") for m in ("walk me into [bern](city)", "to [banana](city)")
    ]
    assert run_job([*similar, LATER], "other.yml", only_new=True) == [LATER, CORRECTED]


def test_restored_example_is_no_longer_rejected():
    run_job()
    original_text = Path("out.yml").read_text()
    edit_yaml()
    run_job()
    Path("out.yml").write_text(original_text)
    assert run_job(output="other.yml", only_new=True) == NEW


def test_unedited_output_is_replaced_and_a_missing_one_rejects_nothing():
    run_job()
    assert run_job([LATER]) == [*ORIGINALS, LATER]
    Path("out.yml").unlink()
    assert run_job() == [*ORIGINALS, *NEW]


def test_output_replaced_by_another_command_rejects_nothing():
    run_job()
    c2c_jax.convert(c2c_jax.read("nlu.yml"), "out.yml")
    assert run_job() == [*ORIGINALS, *NEW]


def test_unrelated_file_at_the_output_path_is_not_replaced():
    run_job()
    Path("out.yml").write_text("nlu:\n- intent: other\n  examples: |\n    - hello\n")
    with pytest.raises(InputError, match="not an unedited output"):
        run_job()


def test_unparsable_output_is_an_error():
    run_job()
    Path("out.yml").write_text("nlu: [\n")
    with pytest.raises(InputError, match=r"out\.yml:.*fix or delete this earlier output"):
        run_job(output="other.yml")


def test_changed_input_reaches_an_edited_output():
    run_job()
    edit_yaml()
    replace_text("nlu.yml", "# Travel\n", "# Trips\n")
    assert run_job([LATER]) == [*ORIGINALS, KEPT, CORRECTED, LATER]
    assert "# Trips" in Path("out.yml").read_text()
    assert run_job([]) == [*ORIGINALS, KEPT, CORRECTED, LATER]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# Travel", "# Mine"),
        ("# Travel\n", ""),
        ("[rome]", "[milan]"),
        ("    - fly to [paris](city)\n", ""),
    ],
)
def test_edit_that_a_changed_input_would_lose_needs_force(old, new):
    run_job()
    edit_yaml()
    replace_text("out.yml", old, new)
    run_job()
    replace_text("nlu.yml", "nlu:\n", "nlu:\n# More\n")
    with pytest.raises(InputError, match="has edits that a new output would lose"):
        run_job()
    assert run_job(force=True) == [*ORIGINALS, KEPT, CORRECTED]


@pytest.mark.parametrize("is_edited_first", [False, True])
@pytest.mark.parametrize("merge", [shutil.copy, shutil.move])
def test_merged_examples_are_not_originals(merge, is_edited_first):
    run_job()
    if is_edited_first:
        edit_yaml()
    merge("out.yml", "nlu.yml")
    if not is_edited_first:
        edit_yaml("nlu.yml")
    replace_text("nlu.yml", "    - fly to [bern]", f"    - {ADDED}\n    - fly to [bern]")
    for _ in range(2):
        assert list(Review(c2c_jax.read("nlu.yml"), "work").originals) == [*ORIGINALS, ADDED]
        assert run_job([*NEW, LATER]) == [*ORIGINALS, ADDED, KEPT, CORRECTED, LATER]
    replace_text("nlu.yml", f"    - {KEPT}\n", "")
    assert KEPT not in run_job(output="other.yml")


def test_renaming_a_merged_input_rejects_nothing():
    run_job()
    shutil.move("out.yml", "nlu.yml")
    run_job([LATER])
    review = Review(c2c_jax.read(shutil.move("nlu.yml", "renamed.yml")), "work")
    assert (list(review.originals), review.filter_new([LATER])) == (ORIGINALS, [LATER])


def test_reverting_the_input_rejects_nothing():
    run_job()
    shutil.move("out.yml", "nlu.yml")
    run_job()
    Path("nlu.yml").write_text(NLU)
    assert run_job() == [*ORIGINALS, *NEW]


def test_review_never_permits_replacing_the_input():
    run_job()
    edit_yaml()
    with pytest.raises(InputError, match="would replace the input"):
        Review(c2c_jax.read("out.yml"), "work").write_output([LATER], "out.yml")


def test_origin_field_is_recognized_without_a_work_directory():
    generated = replace(KEPT, extra={"origin": {"wording": "original"}})
    c2c_jax.write([*ORIGINALS, generated], "merged.jsonl")
    assert list(Review(c2c_jax.read("merged.jsonl"), None).originals) == ORIGINALS


def test_extended_output_has_unique_ids():
    records = [{"id": i, "tokens": u.tokens, "tags": u.tags} for i, u in enumerate(ORIGINALS)]
    Path("in.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    corpus, new = c2c_jax.read("in.jsonl"), [replace(u, intent=None) for u in (*NEW, LATER)]
    Review(corpus, "work").write_output(new[:3], "out.jsonl")
    replace_text("out.jsonl", "flihgt", "flight")
    Review(corpus, "work").write_output(new, "out.jsonl")
    assert [u.extra["id"] for u in c2c_jax.read("out.jsonl")] == list(range(6))


def test_review_moves_with_the_project(tmp_path, tmp_path_factory, monkeypatch):
    run_job()
    edit_yaml()
    monkeypatch.chdir(shutil.copytree(tmp_path, tmp_path_factory.mktemp("moved") / "project"))
    (tmp_path / "out.yml").unlink()
    assert run_job() == [*ORIGINALS, KEPT, CORRECTED]


def test_work_directory_in_a_bucket(bucket):
    run_job(workdir=bucket)
    edit_yaml()
    assert run_job(workdir=bucket) == [*ORIGINALS, KEPT, CORRECTED]
