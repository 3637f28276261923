import random
import re

import pytest

from c2c_jax import InputError, read
from c2c_jax.augmentation.slot_types import TypeOverride, split_supplied_values


@pytest.mark.parametrize(
    ("values", "override", "pattern"),
    [
        (["AB-12345"], {"pattern": r"(XY|ZZ)-\d{3}"}, r"(XY|ZZ)-\d{3}"),
        (["old"], {"pattern": r"^ORD-.{3}\w[^/]$"}, "ORD-[A-Za-z0-9]{5}"),
        (["25/03", "14/11"], {"pattern": r"\d\d/\d\d"}, r"[12]\d/(0\d|1[0-2])"),
        (["Xq", "Zv"], {"type": "country"}, r"[^\d]{2,}"),
        (["12345", "23456"], {"type": "number"}, r"\d{4,5}"),
        (["unknown"], {"type": "email"}, r".+@example\.\w+"),
        (["5551234", "n/a"], {"type": "phone"}, r"55501\d\d"),
    ],
)
def test_an_override_decides_the_values(values, override, pattern, generate_texts):
    texts = generate_texts("field", values, override=override)
    assert len(texts) >= 20
    assert [text for text in texts if not re.fullmatch(pattern, text)] == []


def test_type_none_turns_off_every_source(make_corpus, infer_types):
    corpus = make_corpus(["to [Oslo](city)", "to [Lima](city)"])
    slot_type = infer_types(corpus, {"city": {"type": "none"}})["city"]
    assert slot_type.is_exclusive
    assert slot_type.generate(5, random.Random(0)) == []


@pytest.mark.parametrize("regex", [r"\b[ABC]{2}\d{4}\b", r"[ABC]+\d+"])
def test_a_rasa_regex_constrains_its_entity(regex, infer_types, tmp_path):
    path = tmp_path / "nlu.yml"
    path.write_text(
        "nlu:\n- intent: ask\n  examples: |\n    - open [AB1234](case)\n    - shut [CA9876](case)\n"
        f"- regex: case\n  examples: |\n    - {regex}\n    - (unclosed\n"
    )
    values = infer_types(read(path))["case"].generate(50, random.Random(0))
    assert len(values) == 50
    assert all(re.fullmatch(regex, text) for (text,) in values)


def test_a_loose_rasa_regex_only_filters_values(infer_types, tmp_path):
    path = tmp_path / "nlu.yml"
    blocks = (f"- regex: {name}\n  examples: |\n    - B[a-z]+\n" for name in ("city", "plan"))
    path.write_text(
        "nlu:\n- intent: ask\n  examples: |\n    - [Basic](plan) to [Boston](city)\n"
        + "".join(blocks)
    )
    types = infer_types(read(path))
    cities = types["city"].generate(1000, random.Random(0))
    assert ("Berlin",) in cities
    assert len(cities) < 100
    assert types["plan"].name == "unknown"


def test_slots_that_share_values_need_the_same_override(make_corpus, infer_types):
    corpus = make_corpus(["[Oslo](from_city) to [Lima](to_city)", "to [Oslo](to_city)"])
    with pytest.raises(InputError, match=r"different overrides for slots .*from_city.*to_city"):
        infer_types(corpus, {"from_city": {"type": "city"}, "to_city": {"type": "none"}})


def test_lists_and_overrides_are_split(make_corpus):
    corpus = make_corpus(["[x](a) [y](b) [z](c)"])
    values = {"a": ["La Paz"], "b": {"type": "none", "values": [("u",)]}, "c": {"pattern": "v+"}}
    assert split_supplied_values(corpus, values) == (
        {"a": ["La Paz"], "b": [("u",)]},
        {"b": TypeOverride(type="none"), "c": TypeOverride(pattern="v+")},
    )


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"town": []}, "values has unknown slot 'town'; expected one of city"),
        ({"city": "Oslo"}, "slot 'city' must be a list, got 'Oslo'"),
        ({"city": {"type": "town"}}, "slot 'city' has unknown type 'town'; expected one of actor"),
        ({"city": {"type": None}}, "slot 'city' must have one string, `type` or `pattern`"),
        ({"city": {"type": "city", "pattern": "a"}}, "slot 'city' must have one string"),
        ({"city": {"pattern": "[a"}}, "slot 'city' has invalid pattern '[a'"),
        ({"city": {"pattern": "(a)?(?(1)b|c)"}}, "which generates no new value"),
        ({"city": {"pattern": "Oslo"}}, "slot 'city' has pattern 'Oslo', which generates no new"),
    ],
)
def test_a_bad_override_names_its_slot(values, message, make_corpus, infer_types):
    with pytest.raises(InputError, match=re.escape(message)):
        infer_types(make_corpus(["to [Oslo](city)"]), values)
