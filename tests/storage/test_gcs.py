"""Inputs and outputs at `gs://` paths."""

import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from file_helpers import read_files, write_files
from timeouts import HANG_TIMEOUT_SECONDS

import c2c_jax
from c2c_jax import formats
from c2c_jax.cli import main
from c2c_jax.errors import InputError

CONLL = "to O\nOslo B-city\n\nfrom O\nRome B-city\n"
NLU = "nlu:\n- intent: go\n  examples: |\n    - to [Oslo](city)\n"
SEQ = {"seq/seq.in": "to Oslo\n", "seq/seq.out": "O B-city\n", "seq/label": "go\n"}
PROJECT = {
    "bot/domain.yml": "intents: [go]\n",
    "bot/credentials.yml": "rest:\n",
    "bot/data/nlu.yml": NLU,
    "bot/data/more/nlu.yml": NLU.replace("Oslo", "Rome"),
    "bot/data/.old/nlu.yml": NLU.replace("Oslo", "Bern"),
}
NUMBERED = {
    "in.jsonl": '{"tokens": ["to", "Oslo"], "ner_tags": [0, 1]}\n',
    "labels.txt": "O\nB-city\n",
}

pytestmark = pytest.mark.usefixtures("in_empty_directory")


def run_python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=HANG_TIMEOUT_SECONDS)


@pytest.mark.parametrize("files", [{"in.conll": CONLL}, SEQ, PROJECT, NUMBERED])
def test_gcs_output_equals_local_output(bucket, cloud_storage, files):
    name = write_files(files)
    cloud_storage.put_files(bucket, files)
    for directory in (".", bucket, bucket):
        assert main(["convert", f"{directory}/{name}", "-o", f"{directory}/out/{name}"]) == 0
    assert cloud_storage.read_files(bucket) == read_files()


@pytest.mark.parametrize(("files", "name"), [({"in.conll": CONLL}, "in.conll"), (SEQ, "seq")])
def test_a_stored_corpus_still_guards_its_source(bucket, cloud_storage, files, name):
    cloud_storage.put_files(bucket, files)
    corpus = formats.deserialize_corpus(formats.serialize_corpus(c2c_jax.read(f"{bucket}/{name}")))
    assert str(corpus.source) == str(corpus.document.source.path) == f"{bucket}/{name}"
    with pytest.raises(InputError, match="would replace the input"):
        c2c_jax.write(corpus, f"{bucket}/{name}")


def test_a_directory_input_may_be_a_whole_bucket(bucket, cloud_storage):
    root = bucket.removesuffix("/tests")
    cloud_storage.put_files(root, {"nlu.yml": NLU})
    corpus = formats.deserialize_corpus(formats.serialize_corpus(c2c_jax.read(f"{root}/")))
    assert [str(row.path) for row in corpus.document.rows] == [f"{root}/nlu.yml"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("inspect @/none.conll", "@/none.conll: No such file"),
        ("inspect gs://no-bucket/in.conll", "gs://no-bucket/in.conll: No such file"),
        ("inspect gs://no-bucket", "gs://no-bucket: No such file"),
        ("inspect @/bad.jsonl", "@/bad.jsonl:1: "),
        ("inspect @", "@: the directory has no seq.in; name one of @/seq"),
        ("inspect s3://b/in.conll", "s3://b/in.conll: s3:// is not supported"),
        ("convert @/in.conll -o s3://b/o.conll", "s3://b/o.conll: s3:// is not supported"),
        ("train @/in.conll --workdir s3://b/w", "argument --workdir: s3://b/w: s3:// is not"),
        ("convert @/in.conll -o gs://no-bucket/o.conll", "gs://no-bucket/o.conll: No such bucket"),
        ("convert @/in.conll -o @//in.conll", "@/in.conll: the output would replace the input"),
        ("convert @/seq/seq.in -o @/seq/label --format csv", "@/seq/label: the output would"),
        ("convert @/in.conll -o @/seq", "@/seq: exists and is not a regular file"),
        ("convert @/seq -o @/in.conll --format seq", "@/in.conll: is a file, but"),
        ("convert @/seq -o @/backups", "@/backups: the directory contains other files"),
        ("convert @/seq -o @/slashes", "@/slashes: the directory contains other files"),
        ("augment @/in.conll --values @/v.yml -o @/v.yml", "@/v.yml: the output would replace"),
        ("evaluate --train @/in.conll --dev @/seq --json @/seq/label", "@/seq/label: the output"),
        ("evaluate --train @/in.conll --json @/o --report @/o", "@/o: --json and --report"),
        ("evaluate --train @/in.conll --report @/seq", "@/seq: exists and is not a regular"),
    ],
)
def test_invalid_arguments_print_one_line_and_change_nothing(
    bucket, cloud_storage, capsys, command, message
):
    files = SEQ | {"in.conll": CONLL, "bad.jsonl": "{", "v.yml": "city: [Bern]"}
    files |= {"backups/label~": "x", "slashes//label": "x"}
    cloud_storage.put_files(bucket, files)
    assert main(command.replace("@", bucket).split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"c2c: {message.replace('@', bucket)}")
    assert cloud_storage.read_files(bucket) == files
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("status", "action", "server_message", "expected"),
    [
        (401, "read", "Unauthorized", "in.conll: no valid Google Cloud credentials"),
        (403, "read", "Forbidden", "in.conll: Permission denied"),
        (403, "write", "Forbidden", "out.csv: Permission denied"),
        (502, "read", "Bad Gateway", "in.conll: the request to Cloud Storage failed"),
        (502, "write", "Bad Gateway", "out.csv: the request to Cloud Storage failed"),
        (400, "read", "The name is invalid", "in.conll: the request to Cloud Storage failed"),
        (400, "read", "Bucket is a requester pays bucket", "in.conll: is in a requester-pays"),
    ],
)
def test_a_failed_request_prints_one_line(
    bucket, cloud_storage, monkeypatch, capsys, caplog, status, action, server_message, expected
):
    async def skip_backoff(_):
        pass

    monkeypatch.setattr("gcsfs.retry.asyncio", SimpleNamespace(sleep=skip_backoff))
    monkeypatch.setitem(cloud_storage.error_messages, status, server_message)
    cloud_storage.put_files(bucket, {"in.conll": CONLL})
    cloud_storage.refuse = lambda requested, _: requested == action and status
    assert main(["convert", f"{bucket}/in.conll", "-o", f"{bucket}/out.csv"]) == 2
    assert re.fullmatch(f"c2c: {bucket}/{expected}.*\n", capsys.readouterr().err)
    assert not any(record.exc_info for record in caplog.records)


@pytest.mark.parametrize("successful_count", range(1, 6))
def test_an_interrupted_directory_is_rejected_until_rewritten(
    bucket, cloud_storage, successful_count
):
    old = [c2c_jax.Utterance(["to", "Oslo"], ["O", "B-city"], "go")]
    new = [c2c_jax.Utterance(["Rome", "please"], ["B-city", "O"])]
    c2c_jax.write(old, bucket, "seq")
    # Once the requests fail, the writer can repair nothing, as after a kill.
    statuses = iter([None] * successful_count)
    cloud_storage.refuse = lambda action, _: action != "read" and next(statuses, 403)
    try:
        c2c_jax.write(new, bucket, "seq")
    except InputError:
        with pytest.raises(InputError, match="is incomplete; run the command"):
            c2c_jax.read(bucket)
    else:
        assert successful_count == 5
    cloud_storage.refuse = None
    c2c_jax.write(new, bucket, "seq")
    assert cloud_storage.read_files(bucket) == {"seq.in": "Rome please\n", "seq.out": "B-city O\n"}


@pytest.mark.parametrize(("is_local", "expected"), [(True, []), (False, ["etils", "gcsfs"])])
def test_inspecting_imports_only_what_it_needs(bucket, cloud_storage, is_local, expected):
    write_files({"in.conll": CONLL})
    cloud_storage.put_files(bucket, {"in.conll": CONLL})
    script = (
        "import sys; from c2c_jax.cli import main; assert not main(sys.argv[1:]);"
        "print(sorted({'etils', 'gcsfs', 'jax'} & set(sys.modules)))"
    )
    result = run_python("-c", script, "inspect", "in.conll" if is_local else f"{bucket}/in.conll")
    assert result.stdout.splitlines()[-1] == str(expected)


def test_evaluate_reads_and_writes_in_a_bucket(bucket, cloud_storage, monkeypatch):
    def evaluate(train, config, dev, test, augmented, values, workdir, **_):
        sizes = [len(part) for part in (train, dev, test, augmented)]
        return SimpleNamespace(to_json=lambda: [sizes, values, str(workdir)])

    monkeypatch.setitem(vars(c2c_jax), "evaluate", evaluate)
    monkeypatch.setitem(vars(c2c_jax), "render_page", lambda _: "<html>")
    cloud_storage.put_files(bucket, SEQ | PROJECT | {"in.conll": CONLL, "v.yml": "city: [Bern]"})
    command = (
        "evaluate --train @/in.conll --dev @/seq --test @/bot --augmented @/seq --values @/v.yml "
        "--workdir @/work --json @/out/figures --report @/out/page"
    )
    assert main(command.replace("@", bucket).split()) == 0
    written = cloud_storage.read_files(f"{bucket}/out")
    assert json.loads(written["figures"]) == [[2, 1, 2, 1], {"city": [["Bern"]]}, f"{bucket}/work"]
    assert written["page"] == "<html>"


def test_word_vectors_are_read_from_a_bucket(bucket, cloud_storage):
    from c2c_jax.tagger.pretrained import load_pretrained

    cloud_storage.put_files(bucket, {"vectors": "\ufeffgöteborg 1 2\nrome 3 4\n"})
    config = c2c_jax.load_config("tiny", {"tagger.vectors": f"{bucket}/vectors"})
    assert load_pretrained(config, [c2c_jax.Utterance(["göteborg"], ["O"])]).vectors.get_vector(
        "göteborg"
    ).tolist() == [1, 2]
    with pytest.raises(InputError, match=f"^{bucket}/none: No such file"):
        load_pretrained(config.override({"tagger.vectors": f"{bucket}/none"}), ())


def test_a_tagger_is_saved_to_a_bucket_and_loaded(bucket, cloud_storage):
    from c2c_jax.tagger.tagger import Tagger

    tagger = Tagger.load(Path(__file__).parents[1] / "reference" / "tagger-1.safetensors")
    tagger.save(f"{bucket}/tagger")
    loaded = Tagger.load(f"{bucket}/tagger")
    assert loaded.model.words == tagger.model.words
    assert all((loaded.weights[name] == each).all() for name, each in tagger.weights.items())
    cloud_storage.put_files(bucket, {"other": "text"})
    with pytest.raises(InputError, match=f"^{bucket}/other: is not a saved tagger"):
        Tagger.load(f"{bucket}/other")
