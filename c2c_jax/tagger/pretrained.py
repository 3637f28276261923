"""Chooses and loads the weights that a tagger starts from."""

from collections.abc import Sequence

from tokenizers import Tokenizer

from c2c_jax.config import Config
from c2c_jax.data.tokens import tokenize
from c2c_jax.data.utterance import Utterance, collect_words
from c2c_jax.models.hub import ModelRepository
from c2c_jax.tagger.bilstm_model import PretrainedVectors
from c2c_jax.tagger.encoder_model import PretrainedEncoder
from c2c_jax.tagger.model import PretrainedWeights
from c2c_jax.tagger.settings import AUTO_ENCODER, resolve_settings
from c2c_jax.tagger.vectors import load_vectors

ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# The English corpora measured have 0.92 to 1, and the German one 0.43.
_MIN_ENGLISH_COVERAGE = 0.85
_DOWNLOAD_ADVICE = (
    "or name a local copy in config.tagger.encoder, or use --config scratch, which needs none"
)


def load_pretrained(
    config: Config, originals: Sequence[Utterance], additions: Sequence[Utterance] = ()
) -> PretrainedWeights:
    """Validates `config.tagger`, and downloads and loads the weights that it names.

    Args:
        config: The recipe.
        originals: Chooses the encoder's language and the shape of its batches.
        additions: Other utterances that will be trained on, whose word vectors are needed too.
    """
    settings = resolve_settings(config.tagger)
    if (name := settings.encoder) is None:
        words = collect_words([*originals, *additions])
        return PretrainedVectors(load_vectors(settings, config.model.backbone, words))
    if name == AUTO_ENCODER:
        tokenizer = ModelRepository(ENGLISH_ENCODER, _DOWNLOAD_ADVICE).load_tokenizer()
        is_english = measure_coverage(tokenizer, originals) >= _MIN_ENGLISH_COVERAGE
        name = ENGLISH_ENCODER if is_english else MULTILINGUAL_ENCODER
    return PretrainedEncoder.load(ModelRepository(name, _DOWNLOAD_ADVICE), originals)


def measure_coverage(tokenizer: Tokenizer, utterances: Sequence[Utterance]) -> float:
    """Returns the fraction of the words outside slots that are ASCII and a single piece."""
    words = [
        word
        for utterance in utterances
        for token, tag in zip(utterance.tokens, utterance.tags, strict=True)
        for word in tokenize(token)
        if tag == "O" and word.isalpha()
    ]
    encodings = tokenizer.encode_batch_fast(words, add_special_tokens=False)
    is_covered = [w.isascii() and len(e) == 1 for w, e in zip(words, encodings, strict=True)]
    return sum(is_covered) / len(words) if words else 0.0
