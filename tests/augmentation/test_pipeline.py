import json
import re
import shutil

import jax.numpy as jnp
import pytest
from corpus_helpers import REFERENCE, assert_valid_output, parse_utterance, read_logged_steps
from language_model import ENCODER, NEW_VALUES, save_language_model

import c2c_jax
from c2c_jax import InputError, load_config
from c2c_jax.augmentation.templates.training import FoldTrainer
from c2c_jax.data.templates import collect_templates
from c2c_jax.decoding import BeamSearch
from c2c_jax.formats import serialize_corpus
from c2c_jax.storage import files

CORPUS = c2c_jax.read("demo:train")


@pytest.fixture(scope="module")
def result():
    return c2c_jax.augment(CORPUS, "tiny", count=500)


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "work"
    c2c_jax.train(CORPUS, path, "tiny")
    return path


def test_new_utterances_are_sound_and_the_report_is_true(result):
    assert len(result.new) == 500
    assert_valid_output(result.new, CORPUS)
    assert list(result.combined) == [*CORPUS, *result.new]
    known = set(collect_templates(CORPUS))
    reworded = [u for u in result.new if collect_templates([u])[0] not in known]
    assert result.report.reworded == len(reworded) > 20
    assert result.report.refilled == 500 - len(reworded)
    assert {u.intent for u in reworded} == {u.intent for u in CORPUS}


def test_train_then_generate_equals_augment(result, workdir):
    assert c2c_jax.generate(workdir, count=500) == result
    assert c2c_jax.augment(CORPUS, "tiny", count=500, workdir=workdir) == result
    assert c2c_jax.generate(workdir, count=500, seed=1).new != result.new


def test_each_utterance_names_its_sources(result):
    for new in result.new:
        origin, (wording,) = new.extra["origin"], collect_templates([new])
        sources = [CORPUS[line] for line in origin["sources"]]
        assert {source.intent for source in sources} == {new.intent}
        assert (origin["wording"] == "original") == (collect_templates(sources) == [wording])


def test_the_generators_curves_are_kept(workdir):
    steps = [*range(24, 300, 24), 300]
    assert read_logged_steps(workdir / "curves" / "fold-0") == {"nll": steps, "divergence": steps}


def test_the_users_own_values(workdir):
    slot = next(slot for slot, _ in CORPUS[0].chunks() if slot)
    new = c2c_jax.generate(workdir, values={slot: ["Upper Snodbury"]}, count=900).new
    assert {s for u in new for s, value in u.chunks() if value == ("Upper", "Snodbury")} == {slot}
    assert_valid_output(new, CORPUS)
    with pytest.raises(InputError, match="unknown slot 'nonesuch'"):
        c2c_jax.generate(workdir, values={"nonesuch": ["x"]})


def test_a_language_models_values_reach_the_output_with_or_without_a_work_directory(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(FoldTrainer, "__init__", None)  # With a weight of 0, nothing is trained.
    model = save_language_model(tmp_path / "model")
    changes = {"invent.model": model, "invent.rounds": 1, "generate.generated_weight": 0}
    config = load_config(
        "tiny", changes | {"invent.encoder": ENCODER, "generate.slot_types": "none"}
    )
    result = c2c_jax.augment(CORPUS, config, workdir=tmp_path / "work")
    entries = [entry for u in result.new for entry in u.extra["origin"]["new_values"]]
    assert {entry["from"] for entry in entries} == {"model"}
    assert {entry["value"] for entry in entries} <= set(map(str.lower, NEW_VALUES))
    assert_valid_output(result.new, CORPUS)
    assert c2c_jax.augment(CORPUS, config) == result
    shutil.rmtree(model)
    assert c2c_jax.generate(tmp_path / "work") == result


def test_an_original_with_a_mistake_is_kept_but_not_multiplied(tmp_path):
    examples = [f"say{n} [v{n}](item)" for n in range(8)] + ["buy [[tea](item)](item) now"]
    lines = "".join(f"    - {example}\n" for example in examples)
    (tmp_path / "nlu.yml").write_text(f"nlu:\n- intent: buy\n  examples: |\n{lines}")
    config = load_config("tiny", {"generate.generated_weight": 0})
    result = c2c_jax.augment(c2c_jax.read(tmp_path / "nlu.yml"), config, count=50)
    c2c_jax.write(result.combined, tmp_path / "out.yml")
    assert len(result.new) == 50
    assert (tmp_path / "out.yml").read_text().count("tea") == 1


def test_the_report_names_the_intents_that_a_small_count_left_out():
    config = load_config("tiny", {"generate.generated_weight": 0})
    report = c2c_jax.augment(CORPUS, config, count=2).report
    assert sorted(report.intent_counts.values()) == [0, 0, 0, 0, 1, 1]
    assert re.search(r"Made none for (\w+, ){3}\w+: the count was reached first", str(report))
    with pytest.raises(InputError, match="unknown intent 'nonesuch'"):
        c2c_jax.augment(CORPUS, config, intents=["nonesuch"])


def test_beam_search_from_a_work_directory(workdir):
    result = c2c_jax.generate(workdir, {"generate.beam_width": 3})
    assert result.report.reworded
    assert_valid_output(result.new, CORPUS)
    assert c2c_jax.generate(workdir, strategy=BeamSearch(3)) == result
    with pytest.raises(InputError, match=r"cannot change after training"):
        c2c_jax.generate(workdir, {"train.epochs": 1})


@pytest.mark.parametrize(
    ("corpus", "changes", "seed", "aspect"),
    [
        (CORPUS[1:], {}, 0, "data"),
        (CORPUS, {"train.epochs": 2}, 0, "settings"),
        (CORPUS, {}, 1, "seed"),
    ],
)
def test_another_jobs_work_directory_is_refused(workdir, corpus, changes, seed, aspect):
    with pytest.raises(InputError, match=f"different {aspect}"):
        c2c_jax.train(corpus, workdir, load_config("tiny", changes), seed=seed)


def test_a_folder_of_other_files_is_not_made_a_work_directory(tmp_path):
    (tmp_path / "corpus.json").write_text("mine")
    with pytest.raises(InputError, match="not a work directory"):
        c2c_jax.train(CORPUS, tmp_path, "tiny")
    assert (tmp_path / "corpus.json").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("manifest.json", '{"format_version": 99}', "upgrade c2c-jax"),
        ("manifest.json", "{", "manifest.json:1: invalid JSON"),
        ("corpus.json", serialize_corpus(CORPUS[1:]), "changed since training"),
        ("inventions.json", '{"values": 1}', "inventions.json: missing key 'synonyms'"),
        ("checkpoints/fold-0/state/_METADATA", "", "fold-0: cannot be read"),
    ],
    ids=lambda text: text[:20],
)
def test_a_damaged_work_directory_is_explained(workdir, tmp_path, name, content, message):
    copy = shutil.copytree(workdir, tmp_path / "copy")
    (copy / name).write_text(content)
    with pytest.raises(InputError, match=message):
        c2c_jax.generate(copy)


@pytest.mark.parametrize(("recipe", "model"), [("default", "llama"), ("paper", "plain")])
def test_pretrained_recipes_resume_and_then_need_no_backbone(recipe, model, tmp_path, monkeypatch):
    backbone = shutil.copytree(REFERENCE / model, tmp_path / "backbone")
    changes = {"train.folds": 2, "train.epochs": 1, "train.shapes": 2, "model.backbone": backbone}
    changes |= {"invent.model": backbone, "devices.folds_together": 1}
    config, work = load_config(recipe, changes), tmp_path / "work"
    uninterrupted = c2c_jax.augment(CORPUS, config)
    assert_valid_output(uninterrupted.new, CORPUS)

    c2c_jax.train(CORPUS, work, config)
    shutil.rmtree(work / "checkpoints" / "fold-1")
    with pytest.raises(InputError, match="did not finish"):
        c2c_jax.generate(work)
    folds, train = [], FoldTrainer.train
    monkeypatch.setattr(FoldTrainer, "train", lambda *a: folds.extend(a[1]) or train(*a))
    c2c_jax.train(CORPUS, work, config)
    assert folds == [1]

    shutil.rmtree(backbone)
    assert c2c_jax.generate(work) == uninterrupted
    manifest = json.loads((work / "manifest.json").read_text())
    assert (manifest["format_version"], manifest["config"]["model"]) == (2, vars(config.model))


def test_a_stored_work_directory_of_format_1_still_generates():
    result = c2c_jax.generate(REFERENCE / "workdir-1")
    assert list(result.originals) == list(CORPUS)
    assert result.report.templates_kept > 20
    assert_valid_output(result.new, CORPUS)


def test_a_work_directory_in_a_bucket(result, bucket):
    assert c2c_jax.augment(CORPUS, "tiny", count=500, workdir=f"{bucket}/work") == result
    files.remove_path(files.as_path(f"{bucket}/work/checkpoints/fold-0/commit_success.txt"))
    with pytest.raises(InputError, match=f"{bucket}/work: training did not finish"):
        c2c_jax.generate(f"{bucket}/work")
    with pytest.raises(InputError, match="different seed"):
        c2c_jax.train(CORPUS, f"{bucket}/work", "tiny", seed=1)
    with pytest.raises(InputError, match="not a work directory"):
        c2c_jax.train(CORPUS, bucket, "tiny")

    config = load_config("tiny", {"devices.snapshot_seconds": 0, "tagger.dev_checks": 1})
    c2c_jax.evaluate(CORPUS, config, test=CORPUS[:20], count=500, workdir=f"{bucket}/work")
    assert c2c_jax.generate(f"{bucket}/work", count=500) == result
    assert c2c_jax.Tagger.load(f"{bucket}/work/evaluation/c2c.safetensors").tag("hello").tags


def test_a_work_directory_generates_on_any_number_of_devices(four_devices, result, workdir):
    assert c2c_jax.generate(workdir, {"devices.count": 3}, count=500) == result


@pytest.mark.parametrize(
    ("step", "setting"),
    [
        ("training.train_step.Trainer.run_updates", "config.train.batch_size"),
        ("augmentation.templates.generation.decode_on_mesh", "config.generate.batch_size"),
    ],
)
def test_running_out_of_memory_names_the_setting_to_lower(step, setting, monkeypatch):
    monkeypatch.setattr(f"c2c_jax.{step}", lambda *_: jnp.ones(2**50).block_until_ready())
    with pytest.raises(InputError, match=f"ran out of memory .* lower {setting}"):
        c2c_jax.augment(CORPUS, "tiny")


def test_making_nothing_is_an_error():
    with pytest.raises(InputError, match="label more"):
        c2c_jax.augment(map(parse_utterance, "abcdef"), "tiny")


def test_a_loss_that_is_not_finite_is_an_error():
    with pytest.raises(InputError, match="no longer finite"):
        c2c_jax.augment(CORPUS, load_config("tiny", {"train.learning_rate": 1e30}))


@pytest.mark.parametrize("thing", ["[{}](city)", "{}"])
def test_another_script_with_or_without_slots(thing):
    corpus = [
        parse_utterance(f"{ask} {thing.format(city)} {topic}")
        for ask, city in [("请问", "北京"), ("查 一下", "上海"), ("告诉 我", "成都")]
        for topic in ("的 天气", "冷 吗", "会 下雨 吗")
    ]
    corpus = [example for index, example in enumerate(corpus) if index % 4]
    new = c2c_jax.augment(
        corpus,
        load_config("tiny", {"generate.temperature": 2, "generate.min_p": 0, "generate.rounds": 8}),
    ).new
    assert new
    assert_valid_output(new, corpus)
    assert {token for u in new for token in u.tokens} <= {t for u in corpus for t in u.tokens}
