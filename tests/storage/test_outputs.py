"""What an output may replace, and who may read it."""

import os
import shutil
from pathlib import Path

import pytest
from file_helpers import read_files, write_files

import c2c_jax
from c2c_jax.cli import main
from c2c_jax.errors import InputError
from c2c_jax.storage.files import as_path, list_files, write_atomically
from c2c_jax.storage.outputs import check_output, write_output

NLU = "nlu:\n- intent: go\n  examples: |\n    - to [Oslo](city)\n"
NOT_OURS = "not an unedited output of c2c; .* --force"

pytestmark = pytest.mark.usefixtures("in_empty_directory")


@pytest.fixture(params=["local", "bucket"])
def output(request, tmp_path):
    root = tmp_path if request.param == "local" else request.getfixturevalue("bucket")
    return as_path(root) / "out"


@pytest.fixture
def default_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


def get_mode(path):
    return Path(path).stat().st_mode & 0o777


def test_an_unedited_earlier_output_is_replaced(output):
    for content in ("first", b"second", iter([b"thi", b"rd"])):
        check_output(output)
        write_output(output, content)
    assert output.read_bytes() == b"third"
    assert list(list_files(output.parent)) == ["out"]


@pytest.mark.parametrize("was_output", [False, True])
def test_an_unrelated_or_edited_file_needs_force(output, was_output):
    if was_output:
        write_output(output, "generated")
    write_atomically(output, "precious")
    with pytest.raises(InputError, match=NOT_OURS):
        check_output(output)
    with pytest.raises(InputError, match=NOT_OURS):
        write_output(output, "new")
    assert output.read_bytes() == b"precious"
    check_output(output, force=True)
    write_output(output, "new", force=True)
    assert output.read_bytes() == b"new"


@pytest.mark.parametrize("existing", ["", "new"])
def test_an_empty_or_identical_file_is_replaced(output, existing):
    write_atomically(output, existing)
    write_output(output, "new")
    assert output.read_bytes() == b"new"


def test_an_earlier_output_that_is_now_an_input_needs_force(output):
    write_output(output, "first")
    with pytest.raises(InputError, match="would replace the input"):
        write_output(output, "second", inputs=[output])
    write_output(output, "second", inputs=[output], force=True)


def test_a_directory_loses_only_earlier_outputs_even_with_force(output):
    write_output(output, {"a": "1", "deep/b": "1"})
    write_output(output, {"a": "2"})
    assert list(list_files(output)) == ["a"]
    write_atomically(output / "notes", "precious")
    with pytest.raises(InputError, match="other files, such as notes"):
        check_output(output, force=True, file_names=["a"])
    with pytest.raises(InputError, match="other files, such as notes"):
        write_output(output, {"a": "3"}, force=True)


def test_a_copy_of_an_output_is_the_users_file():
    write_output("project/nlu.yml", NLU)
    shutil.copytree("project", "copy")
    with pytest.raises(InputError, match=NOT_OURS):
        write_output("copy/nlu.yml", "new")


def test_a_failed_iterator_leaves_the_earlier_output():
    def generate_chunks():
        yield b"partial"
        raise InputError("bad line")

    write_output("out", "first")
    with pytest.raises(InputError, match="bad line"):
        write_output("out", generate_chunks())
    assert read_files() == {"out": "first"}


def test_receipts_do_not_accumulate_and_are_optional(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for content in "abc":
        write_output("out", content)
    assert len(read_files("state")) == 1
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "out"))  # Not a directory.
    write_output("other", "written")
    assert Path("other").read_text() == "written"


def test_another_bots_files_need_force(capsys):
    files = {"a/data/nlu.yml": NLU, "a/data/stories.yml": "stories: []\n"}
    files |= {"b/data/nlu.yml": NLU.replace("Oslo", "Rome"), "b/data/stories.yml": "# B\n"}
    write_files(files)
    assert main(["convert", "a/data", "-o", "b/data"]) == 2
    assert "--force" in capsys.readouterr().err
    assert read_files() == files
    assert main(["convert", "a/data", "-o", "b/data", "--force"]) == 0
    assert read_files("b") == read_files("a")


def test_a_sidecar_is_an_input(capsys):
    row = '{"tokens": ["to", "Oslo"], "ner_tags": [0, 1]}\n'
    write_files({"in.jsonl": row, "labels.txt": "O\nB-city\n"})
    assert main(["convert", "in.jsonl", "-o", "labels.txt", "--format", "conll"]) == 2
    assert "would replace the input" in capsys.readouterr().err


def test_both_operands_of_a_sum_are_inputs():
    write_files({"a.yml": NLU})
    c2c_jax.write([c2c_jax.Utterance(["hi"], ["O"], "greet")], "b.yml")
    with pytest.raises(InputError, match="would replace the input"):
        c2c_jax.write(c2c_jax.read("a.yml") + c2c_jax.read("b.yml"), "b.yml")


@pytest.mark.usefixtures("default_umask")
@pytest.mark.parametrize(
    ("private_path", "mode", "expected"),
    [
        ("bot/nlu.yml", 0o644, 0o755),
        ("bot/nlu.yml", 0o600, 0o700),
        ("bot/nlu.yml", 0o640, 0o750),
        ("bot", 0o700, 0o700),
    ],
)
def test_an_output_is_no_more_readable_than_its_input(private_path, mode, expected):
    write_files({"bot/nlu.yml": NLU})
    assert main(["convert", "bot", "-o", "earlier.csv"]) == 0
    Path(private_path).chmod(mode)
    for name in ("earlier.csv", "new.csv", "copy"):
        assert main(["convert", "bot", "-o", name]) == 0
    assert get_mode("copy") == expected
    assert set(map(get_mode, ("earlier.csv", "new.csv", "copy/nlu.yml"))) == {expected & 0o666}


@pytest.mark.usefixtures("default_umask")
def test_a_replaced_output_stays_private():
    write_output("out", {"a": "1"})
    Path("out/a").chmod(0o600)
    write_output("out", {"a": "2"})
    assert get_mode("out/a") == 0o600
