"""The files of a model in the Transformers layout, from a directory or the Hugging Face hub."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  Registers bfloat16 with NumPy.
import numpy as np
from safetensors import SafetensorError, safe_open
from tokenizers import ByteLevelBPETokenizer, Tokenizer

from c2c_jax.errors import InputError
from c2c_jax.storage.files import translate_errors

PINNED_REVISIONS = {
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
    ),
    "distilbert/distilgpt2": "2290a62682d06624634c1f46a6ad5be0f47f38aa",
    "HuggingFaceTB/SmolLM2-360M": "f8027fd0eaeea54caa13c31d31b9fdc459c38b49",
    "HuggingFaceTB/SmolLM2-1.7B": "effd688a12921b4cc83e3312b6feb579f70f9c71",
    "openai-community/gpt2": "607a30d783dfa663caf39e06633721c8d4cfcd7e",
}
"""Commit hashes of the default models, so that an upload to the hub cannot change the results."""

_FLOAT_DTYPES = ("F16", "BF16", "F32", "F64")


@dataclass(frozen=True)
class ModelRepository:
    """Downloads each file when it is first needed. A cached file needs no connection."""

    name: str
    """A directory, or else a model on the hub."""
    download_advice: str = "or pass a directory that holds a copy"
    """Ends the message of a failed download, and names the config field to change."""

    def find_file(self, *filenames: str) -> Path | None:
        """Returns the local path of the first of `filenames` that the model has, if any."""
        if (directory := Path(self.name).expanduser()).is_dir():
            return next(filter(Path.exists, map(directory.joinpath, filenames)), None)
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        revision = PINNED_REVISIONS.get(self.name)
        with self._translate_download_errors():
            cached = {f: try_to_load_from_cache(self.name, f, revision=revision) for f in filenames}
            for path in cached.values():
                if isinstance(path, str):
                    return Path(path)
            # Anything but None records that the hub has no such file.
            for filename in (filename for filename in filenames if cached[filename] is None):
                try:
                    return Path(hf_hub_download(self.name, filename, revision=revision))
                except errors.RemoteEntryNotFoundError:
                    continue
        return None

    def read_config(self) -> dict[str, Any]:
        """Returns config.json. Read it first, to reject a model before its weights download."""
        path = self._require_file("config.json")
        with translate_errors(path):
            config = dict(json.loads(path.read_bytes()))
        if config.get("quantization_config"):
            cause = "quantization_config is set; use a checkpoint with unquantized weights"
            raise InputError(cause, path)
        return config

    def load_tokenizer(self) -> Tokenizer:
        """Returns the tokenizer, with padding and truncation turned off."""
        path = self.find_file("tokenizer.json")
        parts = [] if path else [self.find_file(name) for name in ("vocab.json", "merges.txt")]
        if None in parts:
            raise InputError("needs tokenizer.json, or vocab.json and merges.txt", self.name)
        try:
            if path:
                tokenizer = Tokenizer.from_file(str(path))
            else:
                tokenizer = Tokenizer.from_str(ByteLevelBPETokenizer(*map(str, parts)).to_str())
        except Exception as error:  # The library raises nothing narrower.
            raise InputError(f"the tokenizer is damaged ({error})", path or self.name) from None
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def open_tensors(self, prefixes: Sequence[str] = ()) -> Callable[..., np.ndarray]:
        """Opens the safetensors files, sharded or not.

        Args:
            prefixes: Removed from the stored names, such as "transformer.".

        Returns:
            A function that takes one or more names, and reads the first that is stored as float32.
        """
        locations = {}
        for path in self._find_weight_files():
            try:
                file = safe_open(path, "numpy")
            except (SafetensorError, OSError) as error:
                raise InputError(f"the weights are damaged ({error})", path) from None
            for key in file.keys():  # noqa: SIM118  It is not a dict.
                prefix = next(filter(key.startswith, prefixes), "")
                locations[key.removeprefix(prefix)] = file, key

        def read_tensor(*names: str) -> np.ndarray:
            if not (name := next(filter(locations.__contains__, names), None)):
                raise InputError(f"the weights lack {names[0]}", self.name)
            file, key = locations[name]
            if (dtype := file.get_slice(key).get_dtype()) not in _FLOAT_DTYPES:
                cause = f"{key} has dtype {dtype}; expected one of {', '.join(_FLOAT_DTYPES)}"
                raise InputError(cause, self.name)
            return np.asarray(file.get_tensor(key), np.float32)

        return read_tensor

    def _find_weight_files(self) -> list[Path]:
        path = self.find_file("model.safetensors", "model.safetensors.index.json")
        if path is None:
            raise InputError(
                "has no model.safetensors; load it with Transformers, call "
                "save_pretrained(DIRECTORY) and pass that directory instead",
                self.name,
            )
        if path.suffix != ".json":
            return [path]
        with translate_errors(path):
            shards = sorted(set(json.loads(path.read_bytes()).get("weight_map", {}).values()))
        return list(map(self._require_file, shards))

    def _require_file(self, filename: str) -> Path:
        if path := self.find_file(filename):
            return path
        raise InputError("No such file", f"{self.name}/{filename}")

    @contextmanager
    def _translate_download_errors(self) -> Iterator[None]:
        from huggingface_hub import errors

        try:
            yield
        except Exception as error:  # The hub's errors share no base class.
            if isinstance(error, errors.GatedRepoError):
                remedy = "it is gated: request access on huggingface.co and run `hf auth login`"
            elif isinstance(error, OSError) and error.errno and error.strerror:
                remedy = f"{error.strerror}: set HF_HOME to a writable directory with free space"
            else:
                remedy = "check the name and your connection to huggingface.co"
            raise InputError(
                f"the model {self.name!r} is not a directory and could not be downloaded "
                f"({type(error).__name__}); {remedy}, {self.download_advice}"
            ) from error
