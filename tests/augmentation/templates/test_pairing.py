from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from corpus_helpers import parse_template, parse_utterance

import c2c_jax
from c2c_jax import Corpus, InputError, load_config
from c2c_jax.augmentation.templates.clustering import compute_edit_distances, k_medoids
from c2c_jax.augmentation.templates.pairing import (
    build_training_pairs,
    get_source_size,
    pair_clusters,
    select_dispersed_targets,
)
from c2c_jax.data.templates import collect_templates

PAPER, DEFAULT = load_config("paper"), load_config("default")


def on_a_line(*points):
    return abs(np.subtract.outer(points, points))


def test_edit_distance_counts_tokens():
    templates = [
        parse_template("fly to <city>"),
        parse_template("please fly to <town>"),
        parse_template("go"),
    ]
    assert compute_edit_distances(templates, templates).tolist() == [
        [0, 2, 3],
        [2, 0, 4],
        [3, 4, 0],
    ]


def test_k_medoids_finds_the_groups_and_puts_each_medoid_first():
    clusters = k_medoids(on_a_line(0, 2, 3, 20, 21, 24, 50), 3)
    assert sorted(clusters) == [[1, 2, 0], [4, 3, 5], [6]]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        # From {0, 1}: 20 is 19 away, then 10 is 9 away, then 14 is 4 away. 3 is only 2 away.
        ({}, [5, 3, 4]),
        ({"min_distance": 5}, [5, 3]),
        ({"min_distance": 2}, [5, 3, 4, 2]),
        ({"ranks": 2}, [5, 3]),
        ({"min_distance": 99}, [5]),
    ],
)
def test_targets_are_picked_farthest_first(changes, expected):
    distances = on_a_line(0, 1, 3, 10, 14, 20)
    assert (
        select_dispersed_targets(distances, [0, 1], replace(PAPER.pairing, **changes)) == expected
    )


def test_the_least_used_templates_go_first():
    uses = np.array([0, 0, 1, 1])
    assert select_dispersed_targets(on_a_line(0, 1, 5, 9), [0], DEFAULT.pairing, uses) == [1, 3, 2]


def test_a_frame_worked_out_by_hand():
    short, shorter = parse_template("fly me to <c>"), parse_template("fly to <c>")
    long = parse_template("i would like a seat for <c>")
    longer = parse_template("i would like a cheap seat for <c> now")
    too_few = [parse_template(f"{verb} <day>") for verb in ("on", "by", "for")]
    other_intent = parse_template("go to <c>", "drive")
    pairs = pair_clusters([short, long, *too_few, shorter, longer, other_intent], PAPER.pairing, 9)
    # Each side's second candidate is within 2 edits of its first pick. Ties go to the earlier.
    assert {frozenset(pair.sources): pair.targets for pair in pairs} == {
        frozenset({short, shorter}): (longer,),
        frozenset({long, longer}): (short,),
    }


def test_source_size_grows_with_the_corpus():
    assert [get_source_size(PAPER.pairing, n) for n in (129, 654, 4478)] == [2, 3, 5]


def test_the_default_learns_from_and_rewords_every_template():
    corpus = c2c_jax.read("demo:train") + [parse_utterance("the only [one](kind)", "rare")]
    pairs, templates = build_training_pairs(corpus, DEFAULT), collect_templates(corpus)
    assert Counter(source for pair in pairs for source in pair.sources) == Counter(templates)
    assert {target for pair in pairs for target in pair.targets} == set(templates)
    assert all(len({t.intent for t in pair.sources + pair.targets}) == 1 for pair in pairs)


def test_a_very_large_frame_is_covered_by_small_clusters():
    templates = [parse_template(" ".join(f"{n:04}") + " <x>") for n in range(2500)]
    pairs = pair_clusters(templates, PAPER.pairing, len(templates))
    assert Counter(source for pair in pairs for source in pair.sources) == Counter(templates)
    assert max(len(pair.sources) for pair in pairs) <= PAPER.pairing.max_source_size


@pytest.mark.parametrize(
    ("markups", "config", "advice"),
    [
        ([f"to [{city}](city)" for city in "abcdefgh"], DEFAULT, "label more"),
        ([f"to [x]({slot})" for slot in "abcdefgh"], PAPER, "use --config default"),
        ([f"{word} " * 150 for word in "abcdefgh"], DEFAULT, "raise config.model.max_tokens"),
    ],
)
def test_too_little_data_says_what_to_do(markups, config, advice):
    with pytest.raises(InputError, match=advice):
        build_training_pairs(Corpus.from_utterances(map(parse_utterance, markups)), config)


def test_atis_has_the_published_number_of_pairs(public_data):
    pairs = build_training_pairs(c2c_jax.read(public_data / "atis" / "atis129_train"), PAPER)
    assert (len(pairs), len({pair.sources[0].frame for pair in pairs})) == (22, 6)


def test_random_pairing_keeps_the_sizes_and_loses_the_likeness():
    templates = collect_templates(c2c_jax.read("demo:train"))
    dispersed, shuffled = (
        pair_clusters(
            templates, c2c_jax.load_config(name, {"pairing.scope": "intent"}).pairing, 150
        )
        for name in ("paper", "random_pairing")
    )

    def sizes(pairs):
        return [(len(pair.sources), len(pair.targets)) for pair in pairs]

    def spread(pairs):
        return sum(compute_edit_distances(pair.sources, pair.sources).sum() for pair in pairs)

    assert sizes(shuffled) == sizes(dispersed)
    assert spread(shuffled) > 1.2 * spread(dispersed)
