"""Pretrained GPT-2 and Llama models, as parameters for `Transformer`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from tokenizers import Tokenizer

from c2c_jax.distributed.mesh import Hardware
from c2c_jax.errors import InputError
from c2c_jax.models import transformers_layout
from c2c_jax.models.hub import ModelRepository
from c2c_jax.models.params import FlatParams
from c2c_jax.models.precision import put_for_inference
from c2c_jax.models.transformer import Architecture

_DOWNLOAD_ADVICE = (
    "or name a local copy in config.model.backbone or config.invent.model, "
    "or use --config scratch, which needs no download"
)


@dataclass(frozen=True)
class PretrainedModel:
    repository: ModelRepository
    architecture: Architecture

    @classmethod
    def find(cls, name: str) -> "PretrainedModel":
        """Reads and validates only the config. `name` is a directory or a model on the hub."""
        repository = ModelRepository(name, _DOWNLOAD_ADVICE)
        config = repository.read_config()
        try:
            return cls(repository, transformers_layout.read_architecture(config))
        except ValueError as error:
            raise InputError(str(error), f"{name}/config.json") from None

    @staticmethod
    def find_tokenizer(name: str) -> Tokenizer:
        """Loads the tokenizer of the model `name`, and downloads nothing else."""
        return ModelRepository(name, _DOWNLOAD_ADVICE).load_tokenizer()

    def load_tokenizer(self) -> Tokenizer:
        tokenizer = self.repository.load_tokenizer()
        if tokenizer.get_vocab_size() > self.architecture.vocabulary_size:
            raise InputError("the tokenizer has more tokens than the model", self.repository.name)
        return tokenizer

    def put_on_devices(self, hardware: Hardware) -> FlatParams:
        """Returns the parameters on the devices of `hardware`, in its inference precision."""
        precision = hardware.choose_inference_precision(self.architecture.width)
        return put_for_inference(self._read_params(bool), hardware, precision)

    def load_params(self, predicate: Callable[[str], bool] = bool) -> dict[str, np.ndarray]:
        """Returns the parameters whose paths satisfy `predicate`, in float32."""
        return dict(self._read_params(predicate))

    def _read_params(self, predicate: Callable[[str], bool]) -> Iterator[tuple[str, np.ndarray]]:
        read_tensor = self.repository.open_tensors(prefixes=("transformer.", "model."))
        for path, names, convert in transformers_layout.list_parameters(self.architecture):
            if not predicate(path):
                continue
            if path == "tokens" and self.architecture.tied_head:
                yield path, read_tensor(*names, "lm_head.weight")  # Either name may be stored.
            else:
                yield path, convert(*map(read_tensor, names))
