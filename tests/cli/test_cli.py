import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from corpus_helpers import assert_valid_output

import c2c_jax
from c2c_jax.cli import main

CORPUS = c2c_jax.read("demo:train")
QUICK = "--config tiny --config.train.max_updates=48 --config.train.shapes=1"
CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def input_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    c2c_jax.write(CORPUS, "in.conll")


def run_c2c(command):
    return main(command.split())


def run_python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, env=os.environ | environment, check=False)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def test_augment_writes_originals_then_new_and_reports(capsys):
    options = f"{QUICK} --count 40 --config.generate.slot_types=none"
    assert run_c2c(f"augment in.conll -o out {options}") == 0
    assert Path("out").read_bytes().startswith(Path("in.conll").read_bytes())
    written = c2c_jax.read("out")
    assert len(written) == 190
    assert_valid_output(written[150:], CORPUS)
    stdout, stderr = capsys.readouterr()
    assert not stdout
    for expected in ("Training: 100%", "Generating: 100%", "Made 40 new"):
        assert expected in stderr


def test_train_once_and_generate_many_times(capsys):
    c2c_jax.write(CORPUS, "in", "seq")
    assert run_c2c(f"train in --workdir work {QUICK} --config.generate.generated_weight=0") == 0
    for seed in (0, 1):
        assert run_c2c(f"generate --workdir work -o out --count 9 --seed {seed}") == 0
    assert Path("out/label").read_text().count("\n") == 159
    capsys.readouterr()
    options = "--format jsonl --only-new --count 7 --config.generate.temperature 0.8"
    assert run_c2c(f"generate --workdir work -o - {options}") == 0
    assert capsys.readouterr().out.count('{"tokens"') == 7
    slot = next(slot for slot, _ in CORPUS[0].chunks() if slot)
    Path("values.yml").write_text(f"{slot}:\n  - snodbury\n")
    assert run_c2c("generate --workdir work -o out.jsonl --values values.yml") == 0
    assert '"value": "snodbury", "from": "supplied"' in Path("out.jsonl").read_text()
    for output in ("values.yml --values values.yml --format conll", "in", "work/corpus.json"):
        assert run_c2c(f"generate --workdir work -o {output}") == 2
        assert "would replace" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("augment bad.jsonl -o out", "bad.jsonl:1: "),
        ("augment nothing -o out", "nothing: No such file"),
        ("augment few.conll -o out", "few.conll: too little to learn from"),
        ("augment in.conll -o in.conll", "would replace the input"),
        ("augment in.conll -o out --count 0", "at least 1"),
        ("augment in.conll -o out --seed -1", "the seed must be"),
        ("augment in.conll -o out --config papr", "one of default, large"),
        ("augment in.conll -o out --config.train.epoch=1", "config.train.epochs"),
        ("augment in.conll -o out --config.train.epochs", "needs a value"),
        ("augment in.conll -o out --config.model.backbone=no/model", "use --config scratch"),
        ("augment in.conll", "-o/--output"),
        ("augment in.conll -o out --unlabelled no.txt", "no.txt: No such"),
        ("evaluate --train in.conll --augmented in.conll", "needs a test set of its own"),
        ("evaluate --train in.conll --json in.conll", "would replace the input"),
        ("evaluate --train in.conll --json out --report out", "the same file"),
        ("evaluate --train in.conll --test few.conll --config.tagger.vectors=no", "no: No such"),
        ("generate --workdir . -o out", "make one with `c2c train`"),
        ("", "COMMAND"),
    ],
)
def test_invalid_input_exits_2_with_one_line(command, message, capsys):
    Path("bad.jsonl").write_text("{\n")
    Path("few.conll").write_text("to O\nrome B-city\n")
    assert run_c2c(command) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not Path("out").exists()


def test_evaluate_goes_from_raw_data_to_a_verdict(capsys):
    assert run_c2c(f"evaluate --train in.conll {QUICK} --json out.json --report out.html") == 0
    figures = json.loads(Path("out.json").read_text())
    assert list(figures["arms"]) == ["baseline", "refill", "c2c"]
    assert all(20 < arm["f1"] <= 100 for arm in figures["arms"].values())
    assert figures["test"]["held_out"]
    assert figures["arms"]["baseline"]["utterances"] + figures["test"]["utterances"] == 150
    assert capsys.readouterr().out.endswith(f"{figures['verdict']}\n")
    assert figures["verdict"] in Path("out.html").read_text()


def test_argument_errors_do_not_import_jax():
    script = "import sys, c2c_jax.cli as cli; cli.main('augment in.conll -o in.conll'.split())"
    assert run_python("-c", f"{script}; print('jax' in sys.modules)").strip() == b"False"


def test_a_built_wheel_gives_the_same_bytes_as_the_checkout():
    ignored = shutil.ignore_patterns(".*", "*.egg-info", "build", "tests")
    shutil.copytree(CHECKOUT, "source", ignore=ignored)
    run_python("-m", "build", "--no-isolation", "--outdir", "dist", "source")
    shutil.unpack_archive(next(Path("dist").glob("*.whl")), "site", "zip")
    command = ["augment", "demo:train", "-o", "-", *QUICK.split(), "--seed", "3"]
    script = (
        "import sys, c2c_jax.cli as cli; code = cli.main(); "
        "modules = [m for name, m in sys.modules.items() if name.startswith('c2c_jax')]; "
        "assert all(m.__file__.startswith(sys.path[1]) for m in modules); "
        "assert not {'torch', 'tensorflow'} & sys.modules.keys(); sys.exit(code)"
    )
    site = str(Path("site").resolve())
    installed = run_python("-c", script, *command, PYTHONPATH=site, PYTHONHASHSEED="1")
    assert installed.count(b"\n") > 500
    assert installed == run_python("-m", "c2c_jax", *command, PYTHONHASHSEED="2")
