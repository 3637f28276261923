"""Value sampling, realization and selection, from given templates."""

import random
import re
from collections import Counter
from itertools import islice, pairwise

import pytest
from corpus_helpers import assert_valid_output, parse_template, parse_utterance

import c2c_jax
from c2c_jax.augmentation.external import group_by_template
from c2c_jax.augmentation.report import ShortfallReason
from c2c_jax.augmentation.slot_values.lexicon import GeneratedLexicon, GeneratedValues
from c2c_jax.augmentation.slot_values.pools import Role
from c2c_jax.augmentation.slot_values.sampling import ShuffledSampler
from c2c_jax.augmentation.slot_values.sources import ValueSources
from c2c_jax.augmentation.stages import Candidate, TemplateOrigin, list_original_candidates
from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.augmentation.synthesis import Synthesizer
from c2c_jax.data.templates import collect_templates, delexicalize

ORIGINALS = [
    parse_utterance("[new york](a) to [rome](b)", "fly"),
    parse_utterance("[rome](a) to [oslo](b)", "fly"),
    parse_utterance("play [jazz](c)", "music"),
]
MANY_VALUES = {"a": [f"value{n}" for n in range(2000)]}


def synthesize(
    generated=(),
    originals=ORIGINALS,
    lexicon=GeneratedLexicon(),  # noqa: B008
    supplied=None,
    *,
    recipe="default",
    changes=None,
    seed=0,
    **options,
):
    changes = {f"generate.{k}": v for k, v in {"slot_types": "none", **(changes or {})}.items()}
    config, statistics = c2c_jax.load_config(recipe, changes).generate, CorpusStatistics(originals)
    values = ValueSources(statistics, supplied or {}, config)
    lists = [values.assign_supplied(), values.assign_typed(), values.assign_generated(lexicon)]
    candidates = [each if isinstance(each, Candidate) else Candidate(each) for each in generated]
    synthesizer = Synthesizer(statistics, config, seed, synonyms=lexicon.synonyms, **options)
    return synthesizer.run(lists, candidates + list_original_candidates(statistics.templates))[0]


def list_texts(*arguments, **options):
    return {u.text for u in synthesize(*arguments, count=999, **options).utterances}


def count_intents(originals, **options):
    selection = synthesize([], originals, supplied=MANY_VALUES, **options)
    return Counter(u.intent for u in selection.utterances)


def make_corpus(**sizes):
    return [
        parse_utterance(f"{i} say{n} [v](a)", i) for i, size in sizes.items() for n in range(size)
    ]


def test_every_possible_utterance_and_no_other():
    generated = [parse_template("leave <a>", "fly"), parse_template("hello", "music")]
    new, shortfalls = synthesize(generated, count=99)
    assert set(new) == {
        parse_utterance("leave [new york](a)", "fly"),
        parse_utterance("leave [rome](a)", "fly"),
        parse_utterance("hello", "music"),
        parse_utterance("[new york](a) to [oslo](b)", "fly"),
    }
    assert shortfalls == dict.fromkeys(["fly", "music"], ShortfallReason.EXHAUSTED)


def test_a_small_count_goes_to_the_best_new_wording():
    generated = [
        Candidate(parse_template(f"{w} <a>", "fly"), score=s) for w, s in (("x", 0.2), ("y", 0.8))
    ]
    assert [u.tokens[0] for u in synthesize(generated, count=1).utterances] == ["y"]


def test_the_same_words_with_other_tags_are_a_duplicate():
    generated = [parse_template("Play jazz", "music"), parse_template("rome to <b>", "fly")]
    assert list_texts(generated) == {"new york to oslo", "rome to rome"}


def test_a_closed_slots_values_stay_after_their_own_words():
    originals = [
        *(
            parse_utterance(f"the [{cost}](cost) {thing}")
            for cost in ("best", "least")
            for thing in "ab"
        ),
        parse_utterance("fares [under](cost) 9"),
    ]
    generated = [parse_template("the <cost> fare")]
    assert list_texts(generated, originals) == {"the best fare", "the least fare"}
    assert "the under fare" in list_texts(generated, originals, recipe="paper")


def test_a_closed_slots_values_stay_before_their_own_words():
    mentions = ("[credit](kind) account", "[savings](kind) account", "[credit card](kind) bill")
    originals = [parse_utterance(f"{verb} my {m}") for verb in ("see", "pay") for m in mentions]
    generated = [parse_template(f"check my <kind> {noun}") for noun in ("bill", "account")]
    expected = {"credit card bill", "credit account", "savings account"}
    assert list_texts(generated, originals) == {f"check my {text}" for text in expected}


def test_names_and_common_words_are_separated_by_their_case():
    markup = ("pay [Ann](who)", "ask [Bo](who)", "ask [Cy](who) now", "pay my [son](who)")
    texts = list_texts([], list(map(parse_utterance, markup)))
    assert "pay Cy" in texts
    assert not any("my" in text or "son" in text for text in texts)


def test_a_value_does_not_repeat_the_adjacent_word():
    markup = ("the [hat](place)", "try [the inn](place)")
    assert list_texts([], list(map(parse_utterance, markup))) == {"try hat"}


@pytest.mark.parametrize(
    ("article", "expected"), [("a", {"bus", "unicycle"}), ("an", {"automobile", "hour"})]
)
def test_a_value_agrees_with_its_article(article, expected):
    originals = [parse_utterance(f"i would like to have {article} [x](a)")]
    supplied = {"a": ["automobile", "bus", "hour", "unicycle", "the van"]}
    new = synthesize([], originals, supplied=supplied).utterances
    assert {" ".join(u.tokens[6:]) for u in new} == expected


def test_a_value_does_not_add_a_second_preposition():
    originals = [parse_utterance("i would like to have it at [noon](a)")]
    new = synthesize([], originals, supplied={"a": ["in an hour", "dawn"]}).utterances
    assert [u.tokens[-1] for u in new] == ["dawn"]


def test_articles_are_not_checked_in_an_unknown_language():
    originals = [parse_utterance("მე მინდა ახალი მანქანა " * 9 + "a [x](a)")]
    assert len(synthesize([], originals, supplied={"a": ["automobile"]}).utterances) == 1


def test_roles_share_values_by_default_only():
    markup = ["from [oslo](from.city)", "to [oslo](to.city)", "to [rome](to.city)"]
    assert list_texts([], list(map(parse_utterance, markup))) == {"from rome"}
    assert not list_texts([], list(map(parse_utterance, markup)), recipe="paper")


def test_an_intent_with_many_values_borrows_few():
    originals = [
        *(parse_utterance(f"a{n} [own{n}](time)", "rich") for n in range(38)),
        *(parse_utterance(f"b{n} [poor{n}](time)", "poor") for n in range(2)),
        *(parse_utterance(f"c [other{n}](time)", "other") for n in range(99)),
    ]
    new = synthesize([], originals, count=400).utterances
    borrowed = Counter((u.intent, u.tokens[1].startswith("other")) for u in new)
    assert 0 < borrowed["rich", True] < borrowed["rich", False] / 6
    poor = [u.tokens[1].startswith("poor") for u in new if u.intent == "poor"]
    assert sum(poor) < len(poor) / 2


def test_new_values_are_used_and_name_their_source():
    lexicon = GeneratedLexicon({Role("music", "c"): GeneratedValues([("hard", "bop")], 0.5)})
    new = synthesize([], ORIGINALS[2:], lexicon, {"c": [("ska",), ("Jazz",)]}).utterances
    assert {str(u): u.extra["origin"]["new_values"] for u in new} == {
        "play [hard bop](c)": [{"slot": "c", "value": "hard bop", "from": "model"}],
        "play [ska](c)": [{"slot": "c", "value": "ska", "from": "supplied"}],
    }


def test_each_role_of_a_pool_gets_its_own_generated_values():
    originals = [parse_utterance("from [oslo](from.city)"), parse_utterance("to [oslo](to.city)")]
    lexicon = GeneratedLexicon({Role(None, "to.city"): GeneratedValues([("lima",)], 0.5)})
    assert list_texts([], originals, lexicon) == {"to lima"}


def test_a_structured_slot_keeps_its_shape_whatever_the_model_proposed():
    originals = [parse_utterance(f"say{n} [AB-1234{n}](ref)") for n in range(6)]
    lexicon = GeneratedLexicon({Role(None, "ref"): GeneratedValues([("ipod",)], 0.9)})
    new = synthesize([], originals, lexicon, changes={"slot_types": "shapes"}).utterances
    values = {"".join(u.tokens[1:]) for u in new}
    assert len(values) > 20
    assert all(re.fullmatch(r"[A-Z]{2}-\d{5}", value) for value in values)
    closed = synthesize([], originals, lexicon, {"ref": {"type": "none"}}).utterances
    assert {u.tokens[1] for u in closed} <= {u.tokens[1] for u in originals}


def test_synonyms_do_not_replace_words_that_determine_an_intent_or_a_slot():
    wordings = (
        "Kindly {} near [x](a)",
        "{} by [x](a)",
        "now {} at [x](a)",
        "kindly {} it",
        *(f"{{}} {n} [x](a)" for n in range(9)),
    )
    intents = {"up": "raise", "down": "lower"}
    originals = [
        parse_utterance(text.format(v), i) for i, v in intents.items() for text in wordings
    ]
    synonyms = {"raise": {"lift": 1}, "near": {"beside": 1}, "kindly": {"please": 0.9}}
    expected = {"Please raise near x", "Please lower near x"}
    assert list_texts([], originals, GeneratedLexicon(synonyms=synonyms)) == expected


def test_an_external_utterance_is_kept_whole_and_then_refilled():
    # No original of this intent has the slot.
    external = parse_utterance("songs about [lima](a)", "music")
    candidates = group_by_template([external], TemplateOrigin.CANDIDATE)
    origins = {u.text: u.extra["origin"] for u in synthesize(candidates, count=99).utterances}
    assert origins["songs about lima"]["new_values"] == [
        {"slot": "a", "value": "lima", "from": "candidate"}
    ]
    assert origins["songs about rome"]["wording"] == "candidate"


def test_intents_keep_their_proportions_or_are_balanced_or_chosen():
    corpus = make_corpus(large=30, small=10)
    assert count_intents(corpus, count=200) == {"large": 150, "small": 50}
    assert count_intents(corpus, count=200, balance=True) == {"large": 90, "small": 110}
    assert count_intents(corpus, count=20, balance=True) == {"small": 20}
    assert count_intents(corpus, count=50, intents=["small"]) == {"small": 50}


def test_a_larger_count_never_gives_an_intent_less():
    corpus = make_corpus(**{f"i{n}": 1 + n**2 for n in range(8)})
    counts = [count_intents(corpus, count=count) for count in (3, 8, 20, 116, 500)]
    assert len(counts[1]) == 8
    assert counts == sorted(counts, key=Counter.total)
    assert all(smaller <= larger for smaller, larger in pairwise(counts))


def test_intents_that_cannot_grow_limit_the_others():
    slotless = [parse_utterance(f"hello{n}", "greet") for n in range(30)]
    assert count_intents(make_corpus(large=30)) == {"large": 600}
    assert count_intents(make_corpus(large=30, tiny=1) + slotless) == {"large": 60, "tiny": 10}


def test_one_template_does_not_dominate():
    originals = [
        parse_utterance("go [v](a)"),
        *(parse_utterance(f"say{n} [w{n}](b)") for n in range(9)),
    ]
    new, shortfalls = synthesize([], originals, supplied=MANY_VALUES, count=1000)
    assert Counter(map(delexicalize, new)).most_common(1) == [(parse_template("go <a>"), 19)]
    assert len(new) == 9 * 8 + 19
    assert shortfalls == {None: ShortfallReason.TEMPLATE_LIMIT}


def test_count_fills_and_seed():
    corpus = c2c_jax.read("demo:train")
    new = synthesize([], corpus, count=1000).utterances
    assert len(new) == 1000
    assert_valid_output(new, corpus)
    assert synthesize([], corpus, count=1000).utterances == new
    assert synthesize([], corpus, count=1000, seed=1).utterances != new
    once = synthesize([], corpus, recipe="paper", changes={"fills": 1}).utterances
    assert len(collect_templates(once)) == len(once) > 100
    assert len(synthesize([], corpus, changes={"max_count": 77}).utterances) == 77


def test_a_template_that_cannot_be_filled_is_abandoned():
    originals = [parse_utterance(" ".join(f"[{digit}](n)" for digit in "12" * 40))]
    assert synthesize([], originals).utterances == []


@pytest.mark.parametrize("size", [30, 3000])
def test_every_included_value_is_sampled_once_before_any_repeats(size):
    values = [(str(n),) for n in range(size)]
    samples = iter(ShuffledSampler(values, random.Random(0), values[:10]).sample, None)
    first, second = (list(islice(samples, size - 10)) for _ in range(2))
    assert sorted(first) == sorted(second) == sorted(values[10:])
    assert first != second
