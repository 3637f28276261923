"""Resolves `config.tagger`: which model to train, and that model's defaults."""

import math
from dataclasses import asdict, dataclass, replace

from c2c_jax.config import TaggerConfig
from c2c_jax.errors import InputError

AUTO_ENCODER = "auto"

_BILSTM_FIELDS = ("vectors", "vector_width", "keep_unseen", "width", "layers")


@dataclass(frozen=True)
class TaggerSettings:
    """`TaggerConfig` with every default filled in. These defaults are the paper's BiLSTM's."""

    encoder: str | None = None
    vectors: str | None = None
    vector_width: int = 300
    keep_unseen: bool = False
    width: int = 128
    layers: int = 2
    dropout: float = 0.5
    updates: int = 600
    min_epochs: float = 5.0
    batch_size: int = 32
    learning_rate: float = 0.005
    clip_norm: float = 5.0
    dev_checks: int = 8


_ENCODER_DEFAULTS = TaggerSettings(
    dropout=0.1,
    updates=300,
    min_epochs=2.0,
    batch_size=16,
    learning_rate=3e-4,
    clip_norm=1.0,
    dev_checks=4,
)


def resolve_settings(config: TaggerConfig) -> TaggerSettings:
    """With `encoder="auto"`, a field that only the BiLSTM has selects the BiLSTM."""
    given = {name: value for name, value in asdict(config).items() if value is not None}
    bilstm_fields = [name for name in _BILSTM_FIELDS if name in given]
    if bilstm_fields and config.encoder not in (None, AUTO_ENCODER):
        raise InputError(
            f"config.tagger.{bilstm_fields[0]} applies only to the BiLSTM, but "
            f"config.tagger.encoder is {config.encoder!r}; set one of them to None"
        )
    if bilstm_fields or config.encoder is None:
        return replace(TaggerSettings(**given), encoder=None)
    return replace(_ENCODER_DEFAULTS, **given)


def count_updates(config: TaggerConfig, utterance_count: int) -> int:
    """Returns `max(updates, min_epochs * utterance_count / batch_size)`, rounded up."""
    settings = resolve_settings(config)
    epoch_updates = math.ceil(settings.min_epochs * utterance_count / settings.batch_size)
    return max(settings.updates, epoch_updates)
