"""Work directories. Most tests open stored ones and skip the generator, so they compile nothing."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from corpus_helpers import REFERENCE, parse_utterance
from file_helpers import read_files

import c2c_jax
from c2c_jax import InputError, load_config
from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.augmentation.workdir import Workdir, manifest
from c2c_jax.cli import main
from c2c_jax.formats.serialization import deserialize_corpus, deserialize_originals
from c2c_jax.storage import files

NLU = json.loads((REFERENCE / "workdir-1-rasa/corpus.json").read_text())["input"]["files"][
    "nlu.yml"
]
NO_GENERATOR = {"generate.generated_weight": 0}
NEW_REGEX = "- regex: zip_code\n  examples: |\n    - \\d{5}\n"


@pytest.fixture(autouse=True)
def format_1_workdir(in_empty_directory):
    """Copies a directory that version 0.1.0 trained on `nlu.yml` with `tiny`."""
    shutil.copytree(REFERENCE / "workdir-1-rasa", "work")


def run_generate(output="out.yml", workdir="work"):
    options = ["--config.generate.generated_weight=0", "--count=20"]
    return main(["generate", "--workdir", workdir, "-o", output, *options])


def read_input(text=NLU):
    Path("nlu.yml").write_text(text)
    return c2c_jax.read("nlu.yml")


def edit_json(path, edit):
    document = json.loads(Path(path).read_text())
    edit(document)
    Path(path).write_text(json.dumps(document))


def assert_extends(output, original):
    lines = iter(Path(output).read_text().splitlines())
    assert all(line in lines for line in original.splitlines())
    assert Path(output).read_text() != original


def run_as_another_job(function, *arguments):
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function, *arguments).result()


def test_format_1_values_synonyms_and_weights_reach_the_output():
    before = json.loads(Path("work/manifest.json").read_text())
    result = c2c_jax.generate("work", count=100)
    cities = {(u.intent, value) for u in result.new for _, value in u.chunks()}
    assert {("book_train", ("San", "Marino")), ("get_weather", ("San", "Marino"))} <= cities
    assert any("fast" in u.tokens for u in result.new)
    assert result.report.reworded
    c2c_jax.write(result.combined, "out.yml")
    assert_extends("out.yml", NLU)
    assert json.loads(Path("work/manifest.json").read_text()) == before


def test_format_1_held_out_utterances_are_restored_and_credentials_are_not():
    shutil.copytree(REFERENCE / "workdir-1-held-out", "held-out")
    assert len(Workdir("held-out").load_corpus()) < 20
    assert run_generate("out", "held-out") == 0
    assert_extends("out/nlu.yml", NLU)
    assert len({u.text for u in c2c_jax.read("out")}) == 40
    assert "not-a-real-token" not in str(read_files("out"))


@pytest.mark.parametrize("has_document", [True, False])
def test_held_out_utterances_are_restored_but_a_slice_stays_a_slice(has_document):
    corpus, config = read_input(), load_config("tiny", NO_GENERATOR)
    corpus = corpus if has_document else c2c_jax.Corpus(corpus.utterances)
    c2c_jax.augment(corpus[::2], config, workdir="new")
    assert c2c_jax.generate("new").originals == corpus[::2]
    Workdir("new").open_for_training(corpus[::2], config, 0, originals=corpus)
    c2c_jax.augment(corpus[::2], config, workdir="new")
    result = c2c_jax.generate("new")
    assert result.originals == corpus
    assert set(result.new).isdisjoint(corpus)
    sources = {corpus[index] for u in result.new for index in u.extra["origin"]["sources"]}
    assert sources <= set(corpus[::2])


@pytest.mark.parametrize("indices", [slice(5), slice(3, None, 4)])
def test_a_format_1_slice_is_not_mistaken_for_a_hold_out(indices):
    stored = json.loads(Path("work/corpus.json").read_text())
    stored["utterances"] = stored["utterances"][indices]
    assert list(deserialize_originals(json.dumps(stored))) == list(read_input()[indices])


@pytest.mark.parametrize(
    ("old", "new", "original_count"),
    [
        ("    - book a train to [Oslo](city)\n", "", 19),
        ("    - book a train", "    - hello\n    - book a train", 21),
        ("nlu:", "nlu: [", 20),
    ],
)
def test_format_1_opens_although_its_input_now_parses_differently(old, new, original_count):
    stored = json.loads(Path("work/corpus.json").read_text())
    stored["input"]["files"]["nlu.yml"] = NLU.replace(old, new)
    assert list(deserialize_corpus(json.dumps(stored))) == list(read_input())
    assert len(deserialize_originals(json.dumps(stored))) == original_count


def test_training_again_stores_the_edited_input_without_retraining():
    weights = list(Path("work/checkpoints").rglob("*"))
    c2c_jax.train(read_input(NLU + NEW_REGEX), "work", "tiny")
    assert list(Path("work/checkpoints").rglob("*")) == weights
    Path("nlu.yml").unlink()
    assert run_generate() == 0
    assert_extends("out.yml", NLU + NEW_REGEX)


@pytest.mark.parametrize("edited", [NLU + NEW_REGEX, NLU.replace("rain in", "hail in")], ids=len)
def test_generate_extends_an_input_that_was_edited_after_training(edited):
    read_input(edited)
    assert run_generate() == 0
    assert_extends("out.yml", edited)


def test_generate_ignores_an_unrelated_file_at_the_inputs_path():
    read_input("nlu:\n- intent: greet\n  examples: |\n    - hi\n")
    assert run_generate() == 0
    assert_extends("out.yml", NLU)


def test_generate_does_not_replace_the_input_of_a_copied_project():
    Path("copy").mkdir()
    Path("copy/nlu.yml").write_text(NLU)
    assert run_generate("copy/nlu.yml") == 2
    assert Path("copy/nlu.yml").read_text() == NLU


def test_a_private_input_gives_a_private_directory_and_outputs():
    corpus = read_input()
    Path("nlu.yml").chmod(0o600)
    config = load_config("tiny", NO_GENERATOR)
    c2c_jax.augment(corpus, config, workdir="new")
    Path("nlu.yml").unlink()
    assert run_generate(workdir="new") == 0
    for path in ("new", "new/corpus.json", "new/inventions.json", "out.yml"):
        assert not Path(path).stat().st_mode & 0o077


def test_the_llm_section_is_not_stored():
    config = load_config("tiny", {"llm.url": "http://127.0.0.1/?key=secret", "llm.model": "m"})
    Workdir("new").open_for_training(read_input(), config, 0)
    assert "secret" not in str(read_files("new"))
    assert Workdir("new").load_config({"llm.model": "other"}).llm.url is None


def test_a_second_job_cannot_train_but_can_generate():
    corpus, config = read_input(), load_config("tiny")
    with Workdir("work").lock():
        c2c_jax.train(corpus, Path("work").absolute(), config)
        with pytest.raises(InputError, match="work: is in use by another job"):
            run_as_another_job(c2c_jax.train, corpus, "work", config)
        assert run_as_another_job(c2c_jax.generate, "work", NO_GENERATOR).new
        assert Workdir("work").get_snapshots(config).directory
        assert not run_as_another_job(Workdir("work").get_snapshots, config).directory
    run_as_another_job(c2c_jax.train, corpus, "work", config)


def test_a_read_only_directory_is_used_without_writing(monkeypatch):
    def deny(path):
        raise InputError("Read-only file system", path)

    monkeypatch.setattr(files, "check_writable", deny)
    before = sorted(Path("work").iterdir()), Path("work/corpus.json").read_text()
    config = load_config("tiny", NO_GENERATOR)
    assert c2c_jax.augment(read_input(NLU + NEW_REGEX), config, workdir="work").new
    assert c2c_jax.generate("work", NO_GENERATOR).new
    assert (sorted(Path("work").iterdir()), Path("work/corpus.json").read_text()) == before


def test_a_job_that_trained_nothing_does_not_claim_the_directory():
    with pytest.raises(InputError, match="too little"):
        c2c_jax.train([parse_utterance("hi")], "new", "tiny")
    assert c2c_jax.augment(read_input(), load_config("tiny", NO_GENERATOR), workdir="new").new


def test_an_unrelated_directory_is_left_untouched():
    Path("app").mkdir()
    Path("app/manifest.json").write_text('{"name": "app"}')
    with pytest.raises(InputError, match="missing key 'format_version'"):
        c2c_jax.train(read_input(), "app", "tiny")
    assert read_files("app") == {"manifest.json": '{"name": "app"}'}


@pytest.mark.parametrize(
    ("recipe", "settings"), json.loads((REFERENCE / "workdir-1-recipes.json").read_text()).items()
)
def test_every_released_recipe_still_matches_its_format_1_directory(recipe, settings):
    """A failure means that REMOVED_FIELDS or CHANGED_RECIPE_VALUES lacks an entry."""
    edit_json("work/manifest.json", lambda stored: stored["config"].update(settings))
    edit_json("work/manifest.json", lambda stored: stored["identity"].update(settings=settings))
    config = Workdir("work").open_for_training(read_input(), load_config(recipe), 0)
    stored = Workdir("work").load_config()
    assert (config.model, config.train, config.invent) == (
        stored.model,
        stored.train,
        stored.invent,
    )


def test_config_fields_can_be_added_removed_and_changed(monkeypatch):
    def edit(stored):
        for sections in (stored["config"], stored["identity"]["settings"]):
            del sections["model"]["slot_cues"]
            sections["train"] |= {"obsolete": 1, "epochs": 7}

    edit_json("work/manifest.json", edit)
    requested = load_config("tiny")
    change = ("train.epochs", 7, requested.train.epochs)
    monkeypatch.setattr(manifest, "REMOVED_FIELDS", (*manifest.REMOVED_FIELDS, "train.obsolete"))
    with pytest.raises(InputError, match=r"different settings \(config.train.epochs was 7"):
        Workdir("work").open_for_training(read_input(), requested, 0)
    monkeypatch.setattr(
        manifest, "CHANGED_RECIPE_VALUES", (*manifest.CHANGED_RECIPE_VALUES, change)
    )
    config = Workdir("work").open_for_training(read_input(), requested, 0)
    assert (requested.model.slot_cues, config.model.slot_cues) == (True, False)
    assert (config.train.epochs, config.generate) == (7, requested.generate)


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("manifest", lambda d: d.pop("folds"), "missing key 'folds'"),
        ("manifest", lambda d: d["identity"].pop("seed"), "missing key 'identity.seed'"),
        ("manifest", lambda d: d.update(folds="1"), "folds should be a valid integer, not '1'"),
        ("manifest", lambda d: d.update(format_version=99), "upgrade c2c-jax"),
        ("manifest", lambda d: d["architecture"].update(x=1), "unknown key 'architecture.x'"),
        ("manifest", lambda d: d["architecture"].update(heads=0), "architecture.heads"),
        ("manifest", lambda d: d["config"]["train"].update(folds=0), "config.train.folds must"),
        ("corpus", lambda d: d.pop("utterances"), "missing key 'utterances'"),
        ("corpus", lambda d: d["utterances"].pop(), "changed since training"),
        ("vocabulary", lambda d: d.pop("slots"), "missing key 'slots'"),
        ("vocabulary", lambda d: d["words"].pop(), "cannot encode the training data"),
        ("pairs", lambda d: d[0][0][0].append(20), "index 20 exceeds the 20 utterances"),
        ("pairs", lambda d: d[0][0][0].insert(0, -1), "should be greater than or equal to 0"),
        ("pairs", lambda d: d.append(d[0]), "has 2 folds"),
        ("inventions", lambda d: d["values"][0].update(values="Oslo"), "should be a valid array"),
        ("inventions", lambda d: d["values"][0].update(values=[7]), "should be a valid string"),
        ("inventions", lambda d: d["values"][0].update(chance=2), "values[0].chance should be"),
        ("inventions", lambda d: d["values"][0].update(roles=["ab"]), "roles[0] should be"),
        ("inventions", lambda d: d["values"][0]["roles"].append(["a", "b"]), "not in the training"),
        ("inventions", lambda d: d["values"].append(d["values"][0]), "is listed twice"),
        ("inventions", lambda d: d["synonyms"].update(quick=["fast"]), "synonyms.quick should"),
        ("inventions", lambda d: d["synonyms"].update(quick={"": 1}), "is blank"),
    ],
)
def test_an_invalid_file_is_reported_with_its_key(name, edit, message):
    edit_json(f"work/{name}.json", edit)
    with pytest.raises(InputError) as caught:
        c2c_jax.generate("work")
    assert str(caught.value).startswith(f"work/{name}.json: ")
    assert message in str(caught.value)


def test_every_role_of_an_edited_pool_gets_its_values():
    def edit(stored):
        (pool,) = stored["values"]
        stored["values"] = [pool | {"roles": [role], "values": role[:1]} for role in pool["roles"]]

    edit_json("work/inventions.json", edit)
    new = c2c_jax.generate("work", NO_GENERATOR).new
    assert {u.intent for u in new if u.intent in u.tokens} == {"book_train", "get_weather"}


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("manifest.json", '"temperature": 1.0', '"temperature": 2.0'),
        ("corpus.json", "Six digits", "Ten digits"),
        ("vocabulary.json", '"city", "day"', '"day", "city"'),
        ("pairs.json", "[[[[", "[[[[0, "),
    ],
)
def test_a_well_formed_change_fails_the_checksum(name, old, new):
    corpus, old_workdir, workdir = read_input(), Workdir("work"), Workdir("new")
    spec = old_workdir.load_spec(CorpusStatistics(corpus), old_workdir.load_config())
    workdir.open_for_training(corpus, spec.config, 0)
    workdir.save_spec(spec)
    assert workdir.load_spec(CorpusStatistics(workdir.load_corpus()), workdir.load_config()) == spec
    path = Path("new", name)
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=f"{name}: checksum mismatch"):
        workdir.load_spec(CorpusStatistics(workdir.load_corpus()), workdir.load_config())


def test_a_corrupted_checkpoint_is_rejected():
    workdir = Workdir("work")
    spec = workdir.load_spec(CorpusStatistics(workdir.load_corpus()), workdir.load_config())
    weights = workdir.load_weights(spec, 0)
    shutil.rmtree("work/checkpoints")
    workdir.save_weights(0, weights)
    path = max(Path("work/checkpoints").rglob("*"), key=lambda path: path.stat().st_size)
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 8] = bytes(8)
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"fold-0: .*checksum"):
        c2c_jax.generate("work")
