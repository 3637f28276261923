import pytest
from corpus_helpers import parse_utterance
from file_helpers import write_files

from c2c_jax import read
from c2c_jax.formats import Corpus
from c2c_jax.formats.mistakes import find_mistakes, find_suspect_utterances

pytestmark = pytest.mark.usefixtures("in_empty_directory")

CORRECT_EXAMPLES = [
    "I need a [stapler](item) for order [ST-4821](code)",
    "send [envelopes](item) in [May](month)",
    "add [one](count) [ring binder](item)",
]
LEXICON = (
    "- regex: code\n  examples: |\n    - st-\\d{4}\n"
    "- lookup: item\n  examples: |\n    - hole punch\n"
)


def read_examples(examples, lexicon=LEXICON):
    items = "".join(f"    - {example}\n" for example in examples)
    return read(write_files({"a.yml": f"nlu:\n- intent: order\n  examples: |\n{items}{lexicon}"}))


@pytest.mark.parametrize(
    ("example", "message", "is_suspect"),
    [
        ("two [pens](item)[pens](item)", "'pens' is annotated twice", True),
        ("two [red pens](item) [Red pens](item)", "'red pens' is annotated twice", True),
        ("two [pens](item)[pens](code2)", "'pens' is annotated twice", True),
        ("two [pens](item)(item)", "broken markup", True),
        ('two [pens](item){"entity": "item"}', "broken markup", True),
        ("two [[pens](item)](item)", "broken markup", True),
        ("two [pens] (item)", "broken markup", True),
        ("two [pens(item)", "broken markup", True),
        ("two (pens)[item]", "broken markup", True),
        ("two [item: pens]", "broken markup", True),
        ('two [pens]("item")', "the slot '\"item\"' differs only in case or punctuation", True),
        ("two [pens](Item)", "the slot 'Item' differs only in case or punctuation", True),
        ("two [pens](itme)", "the slot 'itme' is used once, and is one letter away", False),
        ('in [red]("color")', "the slot '\"color\"' has a quote", False),
        ("throw in a stapler", "'stapler' is a value of item", True),
        ("envelopes, please", "'envelopes' is a value of item", False),
        ("any hole punch will do", "'hole punch' is a value of item", False),
        ("where is [ST-77](code)", "'ST-77' does not match the regex code", True),
        ("where is [ST-48210](code)", "'ST-48210' does not match the regex code", True),
        ("two [penci](item)ls", "the span 'penci' cuts the word 'pencils'", True),
        ("two p[encils](item)", "the span 'encils' cuts the word 'pencils'", True),
    ],
)
def test_mistake_is_found(example, message, is_suspect):
    corpus = read_examples([*CORRECT_EXAMPLES, example])
    (mistake,) = find_mistakes(corpus)
    assert (mistake.row_index, mistake.message[: len(message)]) == (3, message)
    assert find_suspect_utterances(corpus) == ({3} if is_suspect else set())


@pytest.mark.parametrize(
    "examples",
    [
        ["may I have that one"],
        ["[note: caller hung up] two [pens](item) (blue)"],
        ["dial [5](digit) [5](digit) at [7](hour)pm"],
        ["[new york](city) [new york](state)"],
        ["给我[铅笔](item)吧"],
        ["[pen](item)s", "[clip](item)s", "[pin](item)s"],
        ["[kalem](item)den", "[defter](item)leri", "[silgi](item)yi"],
        ["the stapler broke", "my stapler is late"],
    ],
    ids=lambda examples: examples[0],
)
def test_correct_labels_raise_no_alarm(examples):
    assert find_mistakes(read_examples(CORRECT_EXAMPLES + examples)) == []


@pytest.mark.parametrize("pattern", ["ST-", "(", r"(\w|\w|-)+\1{9}x"])
def test_invalid_or_unrelated_regex_is_ignored(pattern):
    examples = [*CORRECT_EXAMPLES, f"[{'a' * 40}](code)"]
    assert not find_mistakes(read_examples(examples, f"- regex: code\n  examples: '- {pattern}'\n"))


def test_indices_refer_to_the_corpus_with_or_without_a_document():
    corpus = read_examples([*CORRECT_EXAMPLES, "[pens](item) [pens](item)"])
    assert find_suspect_utterances(corpus[2:] + [parse_utterance("hi", "order")]) == {1}
    assert find_suspect_utterances(Corpus.from_utterances(list(corpus))) == {3}
    assert find_suspect_utterances(Corpus.from_utterances([])) == set()
