import numpy as np
import pytest
from corpus_helpers import REFERENCE, parse_utterance
from seqeval import metrics

import c2c_jax
from c2c_jax import InputError, Tagger, load_config
from c2c_jax.tagger import training
from c2c_jax.tagger.pretrained import load_pretrained
from c2c_jax.tagger.scoring import compute_scores, count_spans
from c2c_jax.tagger.vectors import read_glove

CONFIG = load_config("tiny", {"tagger.updates": 60, "tagger.batch_size": 8})
TRAIN = [
    parse_utterance(f"{verb} [{value}]({slot})")
    for slot, values in {"city": ["oslo", "st. ives"], "song": ["hum", "dirge"]}.items()
    for value in values
    for verb in ("find", "i'd like")
]
VECTORS = "oslo 3 0\nst. 3 0\nives 3 0\nlima 3 0\nhum 0 3\ndirge 0 3\nanthem 0 3\n"


def train_seeds(seeds, dev=(), config=CONFIG):
    return training.train_taggers(TRAIN, config, dev=dev, seeds=seeds)


def test_a_tagger_learns_and_tags_text_as_it_did_before_it_was_saved(tmp_path):
    tagger = c2c_jax.train_tagger(TRAIN, CONFIG)
    assert tagger.tag_all(u.tokens for u in TRAIN) == TRAIN
    tagger.save(tmp_path / "tagger")
    loaded = Tagger.load(tmp_path / "tagger")
    assert loaded.tag("I'd like St. Ives") == parse_utterance("I'd like [St. Ives](city)")
    assert loaded.tag_all([]) == []
    with pytest.raises(InputError, match="no tokens"):
        loaded.tag(" ")
    with pytest.raises(InputError, match="not a saved tagger"):
        Tagger.load(REFERENCE / "plain" / "model.safetensors")


def test_a_stored_tagger_of_format_1_still_tags():
    tagger = Tagger.load(REFERENCE / "tagger-1.safetensors")
    assert tagger.tag("find lima") == parse_utterance("find [lima](city)")


@pytest.mark.parametrize("keep_unseen", [False, True])
def test_unseen_words_share_a_vector_unless_their_own_are_kept(keep_unseen, tmp_path):
    (tmp_path / "vectors").write_text(VECTORS)
    changes = {"tagger.vectors": tmp_path / "vectors", "tagger.keep_unseen": keep_unseen}
    c2c_jax.train_tagger(TRAIN, CONFIG.override(changes)).save(tmp_path / "tagger")
    (tmp_path / "vectors").unlink()
    tagger = Tagger.load(tmp_path / "tagger")
    tags = [u.tags[-1] for u in tagger.tag_all(["find lima", "find anthem"])]
    assert tags == ["B-city", "B-song"] if keep_unseen else tags[0] == tags[1]
    assert not tagger.weights["vectors"][0].any()


def test_seeds_differ_and_the_number_of_devices_changes_nothing(four_devices):
    together = train_seeds(range(5), config=CONFIG.override({"devices.count": 1}))
    for data in (None, 2):
        spread = train_seeds(range(5), config=CONFIG.override({"devices.data": data}))
        np.testing.assert_allclose(spread.losses, together.losses, atol=1e-4)
    assert len(set(spread.losses[:, 3])) == 5
    assert (spread.losses > 0).all()


def test_the_best_checkpoint_on_dev_is_kept():
    config = CONFIG.override({"tagger.dev_checks": 60})
    # Learning the training set unlearns these.
    dev = [
        parse_utterance(f"[{word}]({slot})")
        for word in ("find", "like")
        for slot in ("song", "city")
    ]
    trained = train_seeds(range(5), dev, config)
    history = np.array(list(trained.dev_f1.values()))
    kept = [training.score_tagger(tagger, dev)[0] for tagger in trained.taggers]
    np.testing.assert_allclose(kept, history.max(axis=0))
    assert (history[-1] < kept).any()


def test_scores_are_seqevals():
    found, true = (
        np.random.default_rng(0).choice(["O", "B-a", "I-a", "B-b-c", "I-b-c"], (2, 99, 6)).tolist()
    )
    ours = compute_scores(count_spans([found], true, ["a", "b-c"]).sum(axis=(0, 1, 2)))
    theirs = (metrics.precision_score, metrics.recall_score, metrics.f1_score)
    np.testing.assert_allclose(ours, [100 * score(true, found) for score in theirs])


def test_vectors_come_from_the_backbone_by_default():
    config = load_config(
        "default", {"model.backbone": REFERENCE / "plain", "tagger.vector_width": 8}
    )
    vectors = load_pretrained(config, TRAIN).vectors
    assert vectors.get_vector("größe").shape == (8,)
    assert not np.allclose(vectors.get_vector("to"), vectors.get_vector("the"))


@pytest.mark.parametrize("start", ["", "\ufeff", "3 2\r\n", "\n"])
def test_vector_files_as_they_are_saved(start, tmp_path):
    (tmp_path / "v").write_bytes(
        f"{start}Rome 9 9 \r\nrome\t1 2\r\n. . . 5 5\nOslo 3 4\nbath 0 0".encode()
    )
    vectors = read_glove(tmp_path / "v", {"rome", "oslo", "."})
    assert vectors.pieces.words == ("rome", "oslo")
    assert vectors.table.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a 1 2\nb 1\n", "v:2: expected a word and 2 numbers"),
        (b"a 1 x\n", "v:1: could not convert"),
        (b"a 1 nan\n", "v:1: a number is not finite"),
        (b"c 1 2\n", "none of the training words"),
        (b"a \xff", "can't decode"),
    ],
)
def test_a_broken_vector_file_is_explained(content, message, tmp_path):
    (tmp_path / "v").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_glove(tmp_path / "v", {"a", "b"})
