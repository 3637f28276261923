"""Raw text becomes tokens, and tokens become text."""

import pytest
from corpus_helpers import parse_utterance

from c2c_jax import Corpus
from c2c_jax.data.spacing import Spacing
from c2c_jax.data.tokens import tokenize
from c2c_jax.formats.markup import RASA


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("What's $3.50, at 10:30?!", "What's $ 3.50 , at 10:30 ?!"),
        ("e-mail a@b.org (C++)", "e-mail a@b.org ( C++ )"),
        ("下午4点在IKEA见。", "下 午 4 点 在 IKEA 见 。"),
        ("cafe\u0301 नमस्ते👩‍👩‍👧🇵🇹", "cafe\u0301 नमस्ते 👩‍👩‍👧 🇵🇹"),
    ],
)
def test_tokenize(text, tokens):
    assert tokenize(text) == tuple(tokens.split())


@pytest.mark.parametrize(
    ("corpus_text", "text", "tokens"),
    [
        ("is it sunny ?", "is it cold?", "is it cold ?"),
        ("is it sunny?", "is it cold?", "is it cold?"),
        ("显示 所有 的 提醒", "提醒我显示", "提醒 我 显示"),
    ],
)
def test_corpus_tokenize_follows_the_corpus_conventions(corpus_text, text, tokens):
    assert Corpus((parse_utterance(corpus_text),)).tokenize(text) == tuple(tokens.split())


def test_tokens_end_where_spans_do():
    annotated_text = RASA.parse("[ Oslo ](city)'s[2](count)x\ntaxi")
    assert annotated_text.to_utterance(None) == parse_utterance(
        "[Oslo](city) ' s [2](count) x taxi"
    )


@pytest.mark.parametrize(
    ("examples", "tokens", "text"),
    [
        ([], 'pay " [Bo](a) " $ 5 ( now ) , ok ?', 'pay "[Bo](a)" $5 (now), ok?'),
        (["il pleut ?"], "à [Nice](a) ?", "à [Nice](a) ?"),
        (["[Köln](a)er Dom"], "[Bonn](a) er und er", "[Bonn](a)er und er"),
        (["[Ankara](a)'ya git"], "[Bursa](a) 'ya git", "[Bursa](a)'ya git"),
        (["明天[4](a)点，好"], "好 ， [5](a) 点 明 天", "好，[5](a)点明天"),
        (["pay $5", "pay 6$ now"], "7 $ or $ 8", "7$ or $8"),
        (["go!", "now!", "stop !"], "stop !", "stop!"),
        (["[x](a)y"], "x y", "x y"),
    ],
)
def test_spacing_follows_the_examples(examples, tokens, text):
    spacing = Spacing(
        (annotated_text.to_utterance(None), annotated_text)
        for annotated_text in map(RASA.parse, examples)
    )
    assert RASA.render(spacing.annotate(parse_utterance(tokens))) == text
