import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from c2c_jax.augmentation.slot_types.catalog import list_type_names, load_catalog, split_words
from c2c_jax.augmentation.slot_types.languages import get_language, load_data_file
from c2c_jax.augmentation.slot_types.shapes import SHAPE_EXAMPLES


def iter_labelled_slots():
    for line in Path(__file__).with_name("labelled_slots.txt").read_text("utf-8").splitlines():
        if "|" in line:
            slot, expected, context, values = map(str.strip, line.split("|"))
            texts = [
                context.replace("_", f"[{value}]({slot})") + " please" * index
                for value, _, count in (item.partition("*") for item in values.split("; "))
                for index in range(int(count or 1))
            ]
            yield pytest.param(slot, set(expected.split()), texts, id=f"{slot}-{expected}")


@pytest.mark.parametrize(("slot", "expected", "texts"), list(iter_labelled_slots()))
def test_labelled_slots_get_an_acceptable_type(slot, expected, texts, make_corpus, infer_types):
    slot_type = infer_types(make_corpus(texts))[slot]
    has_values = slot_type.generate(1, random.Random(0))
    assert set(slot_type.name.split("+") if has_values else ["none"]) <= expected


@pytest.mark.parametrize("locale", load_data_file("languages"))
def test_every_grammar_derives_its_own_samples(locale):
    catalog, rng = load_catalog(get_language(locale)), random.Random(0)
    assert {"country", "weekday", "person"} <= {entity_type.name for entity_type in catalog.types}
    for entity_type in catalog.types:
        texts = [entity_type.sample(rng) for _ in range(30)]
        assert [text for text in texts if not text or re.search("[<>()|]", text)] == []
        # Invented titles are sampled, but not listed.
        listed_count = sum(entity_type.matches(split_words(text)) for text in texts)
        assert listed_count >= (10 if entity_type.kind == "sparse" else 30), entity_type.name


@pytest.mark.parametrize(
    ("slot", "values", "pattern"),
    [
        ("city", ["boston", "new york"], "[a-z ]+"),
        ("city", ["Boston", "New York"], "[A-Z].+"),
        ("city", ["BOSTON", "NEW YORK"], "[A-Z ]+"),
        ("city", ["to Boston", "to New York"], "to [A-Z].+"),
        ("device", ["lamps", "heaters"], ".+s"),
        ("pet", ["a dog", "an owl"], "a [^aeiou].+|an [aeiou].+"),
        ("time", ["5 pm", "7:30 am", "noon"], r"(?!in |tomorrow).*(\d.*|midnight|midday)"),
        ("when", ["in 2 weeks", "in 12 months"], "in .+|.+ from now"),
    ],
)
def test_new_values_have_the_form_of_the_originals(slot, values, pattern, generate_texts):
    texts = generate_texts(slot, values)
    assert len(texts) >= 20
    assert [text for text in texts if not re.fullmatch(pattern, text)] == []


def test_a_value_after_an_article_gets_no_article_and_no_city(make_corpus, infer_types):
    texts = ["the [Jaws](movie) trailer", "see [The Matrix](movie)", "to the [mall](city)"]
    types = infer_types(make_corpus([*texts, "to [Oslo](city)", "to [Lima](city)"]))
    movies = types["movie"].generate(100, random.Random(0), like=[("Jaws",)])
    assert len(movies) == 100
    assert not {movie[0] for movie in movies} & {"The", "A"}
    assert types["city"].name == "city"
    assert types["city"].generate(1, random.Random(0), like=[("mall",)]) == []


def test_like_selects_one_kind_of_a_mixed_slot(make_corpus, infer_types):
    values = ["Oslo", "Lima", "Cairo", "Japan", "Kenya", "Peru"]
    slot_type = infer_types(make_corpus(f"fly to [{v}](destination)" for v in values))[
        "destination"
    ]
    assert set(slot_type.name.split("+")) == {"city", "country"}
    countries = slot_type.generate(1000, random.Random(0), like=[("Japan",)])
    assert ("Brazil",) in countries
    assert ("Berlin",) not in countries


def test_context_words_and_other_slots_values_are_excluded(generate_texts):
    others = ["the orange one", "a [navy](employer) job"]
    assert {"orange", "navy", "navy blue"} <= set(generate_texts("color", ["red", "green"]))
    texts = set(generate_texts("color", ["red", "green"], others=others))
    assert "purple" in texts
    assert not texts & {"red", "orange", "navy", "navy blue"}


@pytest.mark.parametrize(
    ("context", "values", "expected"),
    [
        ("wie ist das Wetter in _", ["Italien", "Japan"], "Frankreich"),
        ("wie ist das Wetter am _", ["Montag", "Freitag"], "Mittwoch"),
        ("_ hava nasıl olacak", ["Almanya'da", "Fransa'da"], "İtalya'da"),
        ("_的天气怎么样", ["北京", "上海"], "广 州"),
    ],
)
def test_values_are_in_the_language_of_the_corpus(
    context, values, expected, make_corpus, infer_types
):
    corpus = make_corpus(context.replace("_", f"[{value}](location)") for value in values)
    new_values = infer_types(corpus)["location"].generate(1000, random.Random(0))
    texts = {" ".join(value) for value in new_values}
    assert expected in texts
    assert "Belçika'de" not in texts and "Çin'da" not in texts


def test_an_unsupported_language_gets_only_shapes(make_corpus, infer_types):
    corpus = make_corpus(["καιρός [Αθήνα](city) [14:30](time)", "βρέχει [Πάτρα](city)"])
    assert [slot_type.name for slot_type in infer_types(corpus).values()] == ["unknown", "time"]


def test_builtin_types_can_be_turned_off(make_corpus, infer_types):
    corpus = make_corpus(["to [Oslo](city) for [$5](fare)", "to [Lima](city) for [$9](fare)"])
    types = infer_types(corpus, use_builtin_types=False)
    assert (types["city"].name, types["fare"].name) == ("unknown", "amount")


def test_values_do_not_depend_on_the_hash_seed_and_need_no_jax():
    script = """
import random, sys
import c2c_jax
from c2c_jax.augmentation.slot_types import infer_slot_types
from c2c_jax.augmentation.slot_values.pools import find_pools
corpus = c2c_jax.read(sys.argv[1])
types = infer_slot_types(corpus, find_pools(corpus))
print([slot_type.generate(30, random.Random(0)) for slot_type in types.values()])
assert "jax" not in sys.modules
"""
    command = [sys.executable, "-c", script, Path(__file__).with_name("utility.csv")]
    outputs = {
        subprocess.check_output(command, env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1


def test_the_docs_name_every_type():
    text = (Path(__file__).parents[3] / "docs" / "slot-types.md").read_text("utf-8")
    assert {*list_type_names(), *SHAPE_EXAMPLES} <= set(re.findall(r"`(\w+)`", text))
