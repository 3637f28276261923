"""New values, from a model whose every preference is written out here."""

import json

import numpy as np
import pytest
from corpus_helpers import embed_angles, parse_utterance
from language_model import ENCODER
from safetensors.numpy import save_file
from tokenizers import ByteLevelBPETokenizer

from c2c_jax import Corpus, load_config
from c2c_jax.augmentation.models import Models
from c2c_jax.augmentation.slot_values.pools import Role, find_pools
from c2c_jax.augmentation.slot_values.value_filter import ValueFilter
from c2c_jax.data.templates import collect_templates
from c2c_jax.models import transformers_layout
from c2c_jax.models.pretrained import PretrainedModel
from c2c_jax.tagger.encoder_model import PretrainedEncoder

SENTENCES = [
    "show cheap flights to [Oslo](city)",
    "show cheap flights to [Bath](city) in [economy](cabin)",
    "any flights to [Rome](city) in [economy](cabin)",
]
COMMON_WORDS = (
    "show cheap flights to in any economy morning evening night late noon cheaper trips hotels"
)
NAMES = "Oslo Bath Rome Lima San Remo Shit Flights Economy Kiev Cairo"
NEXT = {
    ";": {" Lima": 9, " San": 8, " Shit": 8, " Rome": 8, " Flights": 8, " Economy": 8, " late": 9},
    " San": {" Remo": 9, ".": 8},
    " cheap": {" flights": 9, " trips": 9},
    " flights": {" to": 9},
    " trips": {" to": 9},
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its blocks do nothing, so a token's embedding alone chooses the next: by default ";"."""
    directory, tokenizer = tmp_path_factory.mktemp("model"), ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([f" {COMMON_WORDS}"] * 9 + [f" {NAMES}"] * 2)
    tokenizer.save(str(directory / "tokenizer.json"))
    size = tokenizer.get_vocab_size() + tokenizer.get_vocab_size() % 2
    config = {"model_type": "llama", "vocab_size": size, "hidden_size": size}
    config |= {"intermediate_size": 1, "num_hidden_layers": 1, "num_attention_heads": 1}
    (directory / "config.json").write_text(json.dumps(config))

    def token(piece):
        (only,) = tokenizer.encode(piece).ids
        return only

    logits, table = np.full((size, size), -9.0), np.eye(size)
    logits[:, token(";")] = 9
    for before, options in NEXT.items():
        logits[token(before), token(";")] = -9
        logits[token(before), list(map(token, options))] = list(options.values())
    normed = table / np.sqrt((table**2).mean(axis=1, keepdims=True))
    shapes = {"norm": size, "gate_proj": (1, size), "up_proj": (1, size), "down_proj": (size, 1)}
    tensors = {
        name: np.zeros(next((s for k, s in shapes.items() if k in name), (size, size)))
        for parameter in transformers_layout.list_parameters(
            transformers_layout.read_architecture(config)
        )
        for name in parameter.names
    }
    tensors |= {"embed_tokens.weight": table, "norm.weight": np.ones(size)}
    tensors["lm_head.weight"] = np.linalg.solve(normed, logits).T.copy()
    save_file(tensors, directory / "model.safetensors")
    return PretrainedModel.find(str(directory))


@pytest.fixture(autouse=True)
def replace_embedder(monkeypatch):
    """The reference encoder is random. With these angles "late" is like "economy", not a city."""
    angles = {"oslo": 0, "bath": 20, "rome": 40, "economy": 130, "late": 131}

    def embed_texts(texts):
        return embed_angles([[angles.get(text[0].lower(), 10)] for text in texts])

    monkeypatch.setattr(PretrainedEncoder, "make_embedder", lambda *_: embed_texts)


def generate(model, sentences):
    changes = {"invent.model": model.repository.name, "generate.slot_types": "none"}
    changes["invent.encoder"] = ENCODER
    corpus, config = (
        Corpus.from_utterances(map(parse_utterance, sentences)),
        load_config("default", changes),
    )
    lexicon = Models.create(corpus, config, 0, None, False).lexicon
    return {role.slot: list(map(" ".join, new.values)) for role, new in lexicon.values.items()}


def make_filter(sentences):
    corpus = list(map(parse_utterance, sentences))
    pools = find_pools(corpus)
    return ValueFilter(collect_templates(corpus), pools, embed_angles), *pools


def test_an_open_slot_gets_only_new_clean_values_of_its_own_kind(model):
    assert generate(model, SENTENCES) == {"city": ["Lima", "San Remo"]}


def test_values_follow_the_corpuss_casing(model):
    assert generate(model, [text.lower() for text in SENTENCES]) == {"city": ["lima", "san remo"]}


@pytest.mark.parametrize("words", ["zeige billige Flüge in", "ucuz uçuşları göster", "显 示 航 班"])
def test_another_language_gets_nothing_and_needs_no_weights(model, words, monkeypatch):
    sentences = [f"{words} [{city}](city)" for city in ("Oslo", "Bath", "Rome")]
    monkeypatch.setattr(PretrainedModel, "find", None)
    assert generate(model, sentences) == {}


def test_a_value_must_resemble_its_pool_as_the_known_values_do():
    sentences = [f"[{angle}](size)" for angle in (1000, 1010, 1020, 1030)]
    sentences += [f"[{angle}](color)" for angle in (1042, 1045)]
    value_filter, size, _ = make_filter(sentences)
    # 1039 is nearer to a color, 1200 is far from all, and 1015 is improbable.
    proposals = {"1005": 0.2, "1039": 0.2, "1200": 0.2, "1025": 0.1, "1015": 0.0001}
    assert list(value_filter.filter_proposals(size, proposals)) == [("1005",), ("1025",)]


def test_an_open_ended_pool_takes_atypical_values_and_a_closed_pool_takes_few():
    sentences = [f"[{angle}](title)" for angle in (1000, 1010, 1020)]
    sentences += [f"say{n} [{2000 + 10 * min(n, 1)}](pronoun)" for n in range(15)]
    value_filter, title, pronoun = make_filter(sentences)
    rare = {str(angle): 0.001 for angle in range(1100, 1140)}
    assert len(value_filter.filter_proposals(title, rare)) == 40
    typical = {str(angle): 0.1 for angle in range(2001, 2010)}
    assert len(value_filter.filter_proposals(pronoun, typical)) == 2


def test_a_value_goes_to_the_pool_where_it_is_likeliest():
    sentences = ["[1000](song)", "[1010](song)", "[2000](film)", "[2010](film)"]
    value_filter, song, film = make_filter(sentences)
    proposals = {song: {"3000": 0.001, "3001": 0.002}, film: {"3000": 0.002, "3001": 0.001}}
    assert value_filter.assign_values(proposals) == {
        Role(None, "song"): ([("3001",)], 0.333),
        Role(None, "film"): ([("3000",)], 0.333),
    }


def test_a_new_code_is_as_long_as_the_known_ones():
    value_filter, pool = make_filter(["to [100](gate)", "to [110](gate)"])
    proposals = dict.fromkeys(("105", "1050", "10"), 0.001)
    assert list(value_filter.filter_proposals(pool, proposals)) == [("105",)]
