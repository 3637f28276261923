import pytest
from corpus_helpers import parse_template, parse_utterance

from c2c_jax import load_config
from c2c_jax.augmentation.filters import build_generator_filters, filter_candidates
from c2c_jax.augmentation.report import RejectionReason
from c2c_jax.augmentation.stages import Candidate
from c2c_jax.augmentation.statistics import CorpusStatistics

ORIGINALS = [
    parse_utterance("fly from [oslo](from) to [rome](to)", "fly"),
    parse_utterance("please book a seat to [bath](to) now", "fly"),
    parse_utterance("please play [jazz](genre) loudly", "music"),
]
GUIDE = parse_template("fly from <from> to <to>", "fly")


def make_candidate(text, confidence=0.5, finished=True):
    return Candidate(parse_template(text, "fly"), (GUIDE,), GUIDE, finished, confidence)


def apply_filters(*candidates, drop_share=0.0, recipe="paper"):
    config = load_config(
        recipe, {"generate.drop_share": drop_share, "generate.check_rules": True}
    ).generate
    filters = build_generator_filters(CorpusStatistics(ORIGINALS), config)
    accepted, rejections = filter_candidates(candidates, filters)
    return [str(each.template) for each in accepted], dict(rejections)


@pytest.mark.parametrize(
    "text", ["please book a seat from <from> to <to>", "please take me from <from> to <to> now"]
)
def test_a_new_wording_is_kept(text):
    assert apply_filters(make_candidate(text)) == ([text], {})


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", RejectionReason.EMPTY),
        ("fly to <to>", RejectionReason.WRONG_SLOTS),
        ("fly from <from> to <to> to <to>", RejectionReason.WRONG_SLOTS),
        ("fly from <from> to <to> play <genre>", RejectionReason.WRONG_SLOTS),
        ("Fly from <from> to <to>", RejectionReason.KNOWN),
        ("fly , from <from> to <to>", RejectionReason.KNOWN),
        ("fl\ufffd from <from> to <to>", RejectionReason.FOREIGN_CHARACTERS),
        ("fly bath from <from> to <to>", RejectionReason.UNTAGGED_VALUE),
        ("fly loudly from <from> to <to>", RejectionReason.OTHER_INTENT),
        ("fly from <to> to <from>", RejectionReason.MISPLACED_SLOT),
        ("fly from <from> to <to> a", RejectionReason.CUT_OFF),
        ("seat from <from> to <to>", RejectionReason.CUT_OFF),
        ("fly fly from <from> to <to>", RejectionReason.REPEATED_WORD),
    ],
)
def test_a_faulty_template_is_dropped_with_its_reason(text, reason):
    assert apply_filters(make_candidate(text)) == ([], {reason: 1})


def test_unfinished_repeated_and_improbable_templates_are_dropped():
    likely, unlikely = "please book a seat from <from> to <to>", "please seat from <from> to <to>"
    assert apply_filters(
        make_candidate(unlikely, 0.1),
        make_candidate(likely, 0.9),
        make_candidate(likely, 0.8),
        make_candidate("please fly from <from> to <to>", finished=False),
        drop_share=0.5,
    ) == (
        [likely],
        {RejectionReason.UNFINISHED: 1, RejectionReason.REPEATED: 1, RejectionReason.IMPROBABLE: 1},
    )


def test_the_default_prefers_words_joined_as_in_the_originals():
    odd, usual = "fly a seat book from <from> to <to>", "please fly from <from> to <to>"
    candidates = make_candidate(odd, 0.6), make_candidate(usual, 0.5)
    assert apply_filters(*candidates, drop_share=0.5)[0] == [odd]
    assert apply_filters(*candidates, drop_share=0.5, recipe="default")[0] == [usual]


def test_a_wording_that_reads_like_another_intent_is_dropped():
    originals = [
        parse_utterance(text, intent)
        for intent, texts in {
            "louder": ["turn it up", "volume up", "up please", "it is down so turn it up"],
            "softer": ["turn it down", "volume down", "down please", "turn volume down"],
        }.items()
        for text in texts
    ]
    statistics = CorpusStatistics(originals)
    assert (
        statistics.rules.get_rejection_reason(parse_template("turn volume down please", "louder"))
        == RejectionReason.INTENT_MISMATCH
    )
    assert (
        statistics.rules.get_rejection_reason(parse_template("turn volume down please", "softer"))
        is None
    )
    assert sorted(statistics.rules.list_other_intents_words("softer")) == ["is", "so", "up"]


def test_two_words_decide_a_role_where_one_does_not():
    texts = ["go leaving on [monday](out.day)", "go back on [monday](in.day)", "go from [x](city)"]
    statistics = CorpusStatistics(list(map(parse_utterance, texts)))
    assert (
        statistics.rules.get_rejection_reason(parse_template("go back on <out.day>"))
        == RejectionReason.MISPLACED_SLOT
    )
    assert statistics.rules.get_rejection_reason(parse_template("go on <out.day>")) is None
    mixed = CorpusStatistics(
        list(
            map(
                parse_utterance,
                [*texts, "go back on [monday](out.day)", "fly back on [monday](in.day)"],
            )
        )
    )
    assert (
        mixed.rules.get_rejection_reason(parse_template("fly back on <out.day>"))
        == RejectionReason.MISPLACED_SLOT
    )
    assert statistics.rules.find_role_cues(parse_template("go from <city> back on <in.day>")) == {
        1,
        3,
        4,
    }


def test_a_negation_is_neither_lost_nor_gained():
    statistics = CorpusStatistics(
        [parse_utterance("i don't want a bot"), parse_utterance("i really want a human")]
    )
    assert (
        statistics.rules.get_rejection_reason(parse_template("i want a bot"))
        == RejectionReason.NEGATION
    )
    assert (
        statistics.rules.get_rejection_reason(parse_template("i don't want a human"))
        == RejectionReason.NEGATION
    )
    assert statistics.rules.get_rejection_reason(parse_template("i want a human")) is None
