from corpus_helpers import parse_template, parse_utterance

from c2c_jax import Utterance
from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.data.templates import Slot, collect_templates, delexicalize
from c2c_jax.models.vocabulary import Vocabulary, WordVocabulary


def test_each_span_becomes_one_slot_and_the_intent_is_kept():
    flight = parse_utterance("from [new york](city) [paris](city) please", "fly")
    assert delexicalize(flight) == parse_template("from <city> <city> please", "fly")
    assert delexicalize(flight).frame == {"city"}


def test_an_inside_tag_that_continues_nothing_opens_a_span():
    tags = ["I-a", "I-a", "I-b", "O", "I-b"]
    assert str(Utterance(list("vwxyz"), tags)) == "[v w](a) [x](b) y [z](b)"


def test_a_word_in_angle_brackets_is_not_a_slot():
    assert delexicalize(parse_utterance("<city> [rome](city)")).parts == ("<city>", Slot("city"))


def test_templates_and_values_are_distinct_and_in_order():
    corpus = [
        parse_utterance("to [rome](city)", "fly"),
        parse_utterance("to [oslo](city)", "fly"),
        parse_utterance("see [rome](city)", "fly"),
        parse_utterance("to [bath](city)", "drive"),
    ]
    assert list(map(str, collect_templates(corpus))) == ["to <city>", "see <city>", "to <city>"]
    assert CorpusStatistics(corpus).values_by_slot == {"city": [("rome",), ("oslo",), ("bath",)]}


def test_token_ids():
    vocabulary = Vocabulary(WordVocabulary(("fly", "to")), ("city", "day"), ranks=2)
    flight = parse_template("fly to <city> <day>", "fly")
    assert vocabulary.encode(flight) == [0, 1, 2, 3]
    assert vocabulary.decode([0, 1, 2, 3], "fly") == flight
    assert vocabulary.encode_cluster([parse_template("fly"), parse_template("<day>")]) == [
        5,
        0,
        6,
        3,
    ]
    assert (vocabulary.layout.end, vocabulary.layout.first_rank) == (4, 7)
