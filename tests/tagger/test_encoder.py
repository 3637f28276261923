import json
from dataclasses import replace
from itertools import count, islice, product

import numpy as np
import pytest
import safetensors.numpy
from corpus_helpers import REFERENCE, parse_utterance
from tagger_examples import ENCODER_CONFIG, TRAIN
from tokenizers import Tokenizer

import c2c_jax
from c2c_jax import InputError, Tagger, load_config
from c2c_jax.data.utterance import repair_tags
from c2c_jax.distributed.mesh import Hardware
from c2c_jax.tagger import packing, pretrained, viterbi
from c2c_jax.tagger.settings import TaggerSettings, resolve_settings
from c2c_jax.tagger.training import score_tagger, train_taggers
from c2c_jax.training.snapshots import CheckpointManager, Snapshots


def test_the_encoder_learns_slots_and_intents(encoder_tagger):
    assert encoder_tagger.tag_all(u.tokens for u in TRAIN) == TRAIN


def test_a_prediction_keeps_spacing_and_has_offsets_and_confidences(encoder_tagger):
    blank, prediction = encoder_tagger.predict([" ", " Call  New\tYork's office"])
    assert (blank.tokens, blank.intent, blank.confidence) == ((), None, 0)
    assert prediction.tokens == ("Call", "New", "York", "'s", "office")
    (span,) = prediction.spans
    assert span[:4] == (7, 15, "city", "New\tYork")
    assert 0.5 < prediction.confidence < min(span.confidence, prediction.intent_confidence) <= 1


def test_a_prediction_is_independent_of_the_other_texts(encoder_tagger):
    texts = ["find ann", "call leeds " * 40, "\u200b", "find " + "x-" * 60]
    together = islice(encoder_tagger.predict(texts * 3), 4, None)
    for text, prediction in zip(texts, together, strict=False):
        (alone,) = encoder_tagger.predict([text])
        assert alone.tags == prediction.tags
        np.testing.assert_allclose(alone.tag_confidences, prediction.tag_confidences, atol=1e-4)


def test_predict_streams_an_endless_input(encoder_tagger):
    texts = (f"find oslo{' ' * 1000}" for _ in count())
    assert [p.intent for p in islice(encoder_tagger.predict(texts), 100)] == ["search"] * 100


def test_viterbi_equals_exhaustive_search():
    tags, lengths = np.array(["O", "B-a", "I-a", "B-b", "I-b"]), np.array([1, 4, 2, 3] * 5)
    logits = np.random.default_rng(0).normal(size=(lengths.sum(), len(tags)))
    expected = []
    for scores in np.split(logits, lengths.cumsum()[:-1]):
        paths = map(list, product(range(len(tags)), repeat=len(scores)))
        valid = [path for path in paths if repair_tags(tags[path]) == tuple(tags[path])]
        expected += max(valid, key=lambda path: scores[range(len(path)), path].sum())
    assert viterbi.decode_bio(logits, lengths).tolist() == expected != logits.argmax(1).tolist()


def test_fixed_length_rows_hold_each_sequence_once_with_little_padding():
    lengths = np.random.default_rng(0).integers(3, 30, 500)
    layout = packing.stack_layouts(packing.fill_rows(range(500), lengths, 64))
    positions = layout.gather(packing.find_positions(lengths), 0)
    assert (layout.starts == (positions == 0)).all()
    assert layout.unpack(layout.indices[..., None]).ravel().tolist() == list(range(lengths.sum()))
    assert (layout.indices != packing.PADDING).mean() > 0.95


def test_the_number_of_devices_changes_nothing(four_devices):
    config = ENCODER_CONFIG.override({"tagger.updates": 10})
    single = train_taggers(TRAIN, config, seeds=[0, 1])
    sharded_config = config.override({"devices.count": 4, "devices.data": 2})
    sharded = train_taggers(TRAIN, sharded_config, seeds=[0, 1])
    np.testing.assert_allclose(sharded.losses, single.losses, atol=1e-3)
    assert single.losses[0, -1] != single.losses[1, -1]
    confidences = [
        [prediction.confidence for prediction in runs.taggers[1].predict(u.text for u in TRAIN)]
        for runs in (single, sharded)
    ]
    np.testing.assert_allclose(*confidences, rtol=0.02)


def test_an_interrupted_training_resumes_to_the_same_weights(tmp_path, monkeypatch):
    config = ENCODER_CONFIG.override({"tagger.updates": 4, "tagger.dev_checks": 2})
    options = {"dev": TRAIN, "seeds": [0], "snapshots": Snapshots(tmp_path)}
    maybe_save, saved_steps = CheckpointManager.maybe_save, []

    def save_and_interrupt_once(manager, step, *args, **kwargs):
        maybe_save(manager, step, *args, **kwargs)
        saved_steps.append(step)
        if saved_steps == [2]:
            raise KeyboardInterrupt

    expected = train_taggers(TRAIN, config, dev=TRAIN, seeds=[0])
    monkeypatch.setattr(CheckpointManager, "maybe_save", save_and_interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        train_taggers(TRAIN, config, **options)
    resumed = train_taggers(TRAIN, config, **options)
    assert saved_steps == [2, 4]
    np.testing.assert_equal(resumed.losses, expected.losses)
    np.testing.assert_equal(resumed.taggers[0].weights, expected.taggers[0].weights)


def test_slots_and_intents_are_each_optional():
    no_intents = [replace(u, intent=None) for u in TRAIN]
    assert c2c_jax.train_tagger(no_intents, ENCODER_CONFIG).tag(TRAIN[0].tokens) == no_intents[0]
    no_slots = [replace(u, tags=("O",) * len(u.tags)) for u in TRAIN]
    partly_labeled = [*no_slots, parse_utterance("hello")]
    for config in (ENCODER_CONFIG, load_config("tiny", {"devices.count": 1})):
        assert score_tagger(c2c_jax.train_tagger(partly_labeled, config), no_slots) == (None, 100)
    with pytest.raises(InputError, match="nothing to learn"):
        c2c_jax.train_tagger([parse_utterance("hello")], ENCODER_CONFIG)


def test_a_saved_tagger_is_self_contained_and_checksummed(encoder_tagger, tmp_path):
    path, texts = tmp_path / "tagger.safetensors", ["call ann's office", "find leeds"]
    encoder_tagger.save(path)
    loaded = replace(Tagger.load(path), devices=encoder_tagger.devices)
    assert list(loaded.predict(texts)) == list(encoder_tagger.predict(texts))
    content = path.read_bytes()
    for damaged, message in [
        (content[:-10], "the tagger is damaged"),
        (content[:-1] + b"\0", "checksum does not match"),
        (content.replace(b"B-city", b"B-town"), "checksum does not match"),
        (content.replace(b'version\\": 2', b'version\\": 3'), "upgrade c2c-jax"),
        (b"", "is not a saved tagger"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=message):
            Tagger.load(path)


def test_saving_replaces_a_tagger_but_no_other_file(encoder_tagger, tmp_path):
    path = tmp_path / "file"
    path.write_bytes((REFERENCE / "tagger-1.safetensors").read_bytes())
    encoder_tagger.save(path)
    assert Tagger.load(path).model.labels == encoder_tagger.model.labels
    path.write_text("nlu: []")
    with pytest.raises(InputError, match="--force"):
        encoder_tagger.save(path)


def test_an_export_has_the_tensors_and_pieces_that_transformers_needs(encoder_tagger, tmp_path):
    encoder_tagger.export(tmp_path / "out")
    pretrained_names = safetensors.numpy.load_file(REFERENCE / "encoders/bert/model.safetensors")
    expected = {f"bert.{name}" for name in pretrained_names if "pooler" not in name}
    exported = safetensors.numpy.load_file(tmp_path / "out" / "model.safetensors")
    assert exported.keys() == expected | {"classifier.weight", "classifier.bias"}
    labels = json.loads((tmp_path / "out" / "config.json").read_text())["id2label"]
    assert list(labels.values()) == ["O", "B-city", "I-city", "B-contact", "I-contact"]
    model, text = encoder_tagger.model, "Mail a@b.org, Ann's  office!?"
    ids = Tokenizer.from_file(str(tmp_path / "out" / "tokenizer.json")).encode(text).ids
    assert ids == model.tokenizer.encode_texts([model.split_text(text)]).ids.tolist()
    with pytest.raises(InputError, match="Transformers has no BiLSTM"):
        Tagger.load(REFERENCE / "tagger-1.safetensors").export(tmp_path / "other")


def test_auto_chooses_the_encoder_by_the_words_outside_slots(monkeypatch):
    monkeypatch.setattr(pretrained, "ENGLISH_ENCODER", ENCODER_CONFIG.tagger.encoder)
    monkeypatch.setattr(pretrained, "MULTILINGUAL_ENCODER", str(REFERENCE / "plain"))
    encoder = pretrained.load_pretrained(
        load_config(), [parse_utterance("train to [Großarl](city)")]
    )
    vectors = encoder.make_embedder(Hardware(ENCODER_CONFIG.devices))([["to"], ["a", "train"]])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    for text in ("einen Zug nach [york](city)", "去 [york](city) 的 火车"):
        with pytest.raises(InputError, match="plain: model_type is 'gpt2'"):
            pretrained.load_pretrained(load_config(), [parse_utterance(text)])


@pytest.mark.parametrize(
    ("name", "value"), [("vectors", "v.txt"), ("keep_unseen", True), ("width", 9), ("layers", 1)]
)
def test_a_bilstm_field_selects_the_bilstm_with_its_own_defaults(name, value):
    changes = {f"tagger.{name}": value}
    assert resolve_settings(load_config("default", changes).tagger) == TaggerSettings(
        **{name: value}
    )
    with pytest.raises(InputError, match=f"tagger.{name} applies only to the BiLSTM"):
        resolve_settings(ENCODER_CONFIG.override(changes).tagger)
