"""tensorflow-datasets builders for ATIS and Snips. TFDS is slow to import: import this late."""

import json
import os
import sys
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import requests
import tensorflow_datasets as tfds

from c2c_jax.data.utterance import Utterance
from c2c_jax.errors import InputError
from c2c_jax.storage.files import translate_errors

# Some releases query Google Cloud for every new builder, with no public option to disable it.
tfds.core.utils.gcs_utils._is_gcs_disabled = True

DATA_DIRECTORY_VARIABLE = "C2C_DATA"
_SPLITS = {"train": "train", "validation": "dev", "test": "test"}
_DOWNLOAD_ERRORS = (
    requests.RequestException,
    tfds.download.DownloadError,
    tfds.core.download.download_manager.NonMatchingChecksumError,
)


class PinnedFile(NamedTuple):
    remote: str
    size: int
    sha256: str


@dataclass(eq=False)
class SizeConfig(tfds.core.BuilderConfig):
    train_utterances: int | None = None


def _make_size_configs(small: int, medium: int) -> list[SizeConfig]:
    return [
        SizeConfig(name="full", description="All the training utterances."),
        SizeConfig(name="small", description=f"The first {small}.", train_utterances=small),
        SizeConfig(name="medium", description=f"The first {medium}.", train_utterances=medium),
    ]


class SlotFillingBuilder(tfds.core.GeneratorBasedBuilder):
    """Rows of `tokens`, BIO `tags` and `intent`, in the order of the source files."""

    VERSION = tfds.core.Version("1.0.0")
    HOMEPAGE: ClassVar[str]
    BASE_URL: ClassVar[str]
    FILES: ClassVar[dict[str, PinnedFile]]
    """By their paths in a local directory, each of which starts with the name of its split."""

    def __init__(self, *, file_format: str = "array_record", **options: Any):
        # TFRecord needs TensorFlow, and TFDS 4.9.10 wrote 100 rows of 129 to Parquet.
        super().__init__(file_format=file_format, **options)

    @tfds.core.utils.classproperty
    @classmethod
    def url_infos(cls) -> dict[str, Any]:
        return {
            cls.BASE_URL + file.remote: tfds.download.checksums.UrlInfo(
                tfds.core.utils.Size(file.size), file.sha256, Path(file.remote).name
            )
            for file in cls.FILES.values()
        }

    @abstractmethod
    def _parse_split(self, *files: Path) -> Sequence[Utterance]:
        """Parses one split from its files, given in the order of `FILES`."""

    def _info(self) -> tfds.core.DatasetInfo:
        text = tfds.features.Text()
        texts = tfds.features.Sequence(text)
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            homepage=self.HOMEPAGE,
            features=tfds.features.FeaturesDict({"tokens": texts, "tags": texts, "intent": text}),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        if directory := os.environ.get(DATA_DIRECTORY_VARIABLE):
            paths = {
                name: self._verify_checksum(Path(directory, self.name), name) for name in self.FILES
            }
        else:
            urls = {name: self.BASE_URL + file.remote for name, file in self.FILES.items()}
            paths = dl_manager.download(urls)
        return {
            split: self._generate_examples(
                [Path(paths[name]) for name in self.FILES if name.startswith(prefix)],
                self.builder_config.train_utterances if split == "train" else None,
            )
            for split, prefix in _SPLITS.items()
        }

    def _verify_checksum(self, directory: Path, name: str) -> Path:
        """Returns the file's path. Prepared data is cached, so a modified file is rejected."""
        with translate_errors(path := directory / name):
            if tfds.download.checksums.compute_url_info(path).checksum != self.FILES[name].sha256:
                raise ValueError("differs from the published file: SHA-256 mismatch")
        return path

    def _generate_examples(self, files: list[Path], count: int | None) -> Iterator[tuple[int, Any]]:
        for index, row in enumerate(self._parse_split(*files)[:count]):
            yield index, {"tokens": row.tokens, "tags": row.tags, "intent": row.intent or ""}


class Atis(SlotFillingBuilder):
    """Flight requests, as prepared by Hou et al. (2021): no intents, and digits masked."""

    HOMEPAGE = "https://github.com/Sanyuan-Chen/C2C-DA"
    BASE_URL = (
        "https://raw.githubusercontent.com/Sanyuan-Chen/C2C-DA/"
        "8cdcb46b696b744e125b1aac1429afa63231ca91/data/"
    )
    BUILDER_CONFIGS = _make_size_configs(small=129, medium=515)
    FILES: ClassVar = {
        "train.json": PinnedFile(
            "Atis/train.json",
            1_046_324,
            "d48fec93b10a144e026a2516567b6581a285d70f6692f8fc8d6e8614bc3012d7",
        ),
        "dev.json": PinnedFile(
            "Atis515/dev.json",
            116_268,
            "7c852f8bf7f82b6ca40dd045235772292df1ed754ebae1f06f4445dfa0ad0fda",
        ),
        "test.json": PinnedFile(
            "Atis129/test.json",
            195_012,
            "1617523dbb18b3561e833f0e682177575531244ed90522d46b349d25d1e633d2",
        ),
    }

    def _parse_split(self, *files: Path) -> Sequence[Utterance]:
        return [Utterance(*pair) for pair in json.loads(files[0].read_bytes())]


class Snips(SlotFillingBuilder):
    """Requests to a voice assistant, in seven intents (Coucke et al., 2018)."""

    HOMEPAGE = "https://github.com/sonos/nlu-benchmark"
    BASE_URL = (
        "https://raw.githubusercontent.com/monologg/JointBERT/"
        "00324f60dda4a491b2913bc3065ae93966caea3f/data/snips/"
    )
    BUILDER_CONFIGS = _make_size_configs(small=130, medium=654)
    FILES: ClassVar = {
        "train/seq.in": PinnedFile(
            "train/seq.in",
            617_079,
            "04ad1e3f2121d83c6478f9a4b17d2dbdc21d06d6127f73cb7af835ed733f9855",
        ),
        "train/seq.out": PinnedFile(
            "train/seq.out",
            950_926,
            "fd5f2121d8055827e5d6b3d3bac30f3d7e94e82a5d437751960cbdd9e1b4f6d3",
        ),
        "train/label": PinnedFile(
            "train/label",
            184_532,
            "bfd7df6cf9dd76c5da5d8b61bc85f90386197bdd3d7510c1d324c051537b962f",
        ),
        "dev/seq.in": PinnedFile(
            "dev/seq.in", 33_629, "64e0f6d8ad8aab3a3828164d7d53731a0993d3ca1aed437ceaca6d3d568d410e"
        ),
        "dev/seq.out": PinnedFile(
            "dev/seq.out",
            50_626,
            "712e6d34feb8d52d208b820a5f8bae6e6ff990f08374507dfde22de389088319",
        ),
        "dev/label": PinnedFile(
            "dev/label", 9_900, "9c1dd041216f647bcfca838aaf1a48eb5781e4404256d31ff07cd38a5436c52f"
        ),
        "test/seq.in": PinnedFile(
            "test/seq.in",
            33_121,
            "c1e341173fcea2951a8ca371956a6f81c76de87b9583c62eb87edd6158fa3a7c",
        ),
        "test/seq.out": PinnedFile(
            "test/seq.out",
            50_918,
            "58c07c9097d5e1f78889765c2a535a160f6455b90b3142055c8051847afcca47",
        ),
        "test/label": PinnedFile(
            "test/label", 10_120, "37a26da3ad079bb41c42c85a3a8f827eb47efec4c5917ce5d08f4b2736e4f830"
        ),
    }

    def _parse_split(self, *files: Path) -> Sequence[Utterance]:
        rows = zip(*(file.read_text("utf-8").splitlines() for file in files), strict=True)
        return [
            Utterance(tuple(tokens.split()), tuple(tags.split()), intent.strip())
            for tokens, tags, intent in rows
        ]


BUILDERS: dict[str, type[SlotFillingBuilder]] = {builder.name: builder for builder in (Atis, Snips)}


def load_dataset(address: str) -> list[Utterance]:
    """Returns the utterances at `address`, `tfds:NAME/CONFIG:SPLIT`, preparing it on first use."""
    dataset, _, split = address.removeprefix("tfds:").partition(":")
    name, _, config = dataset.partition("/")
    config, split = config or "full", "validation" if split == "dev" else split
    if not (name in BUILDERS and config in BUILDERS[name].builder_configs and split in _SPLITS):
        expected = f"tfds:{'|'.join(BUILDERS)}/small|medium|full:train|dev|test"
        raise InputError(f"no such data set; expected {expected}", address)
    with translate_errors(address), redirect_stdout(sys.stderr):
        builder = BUILDERS[name](config=config)
        try:
            builder.download_and_prepare(
                download_config=tfds.download.DownloadConfig(try_download_gcs=False)
            )
        except _DOWNLOAD_ERRORS as error:
            raise ValueError(
                f"the download failed ({type(error).__name__}); "
                f"set {DATA_DIRECTORY_VARIABLE} to a directory that contains the files"
            ) from error
        return [
            Utterance(
                tuple(token.decode() for token in row["tokens"]),
                tuple(tag.decode() for tag in row["tags"]),
                row["intent"].decode() or None,
            )
            for row in builder.as_data_source(split)
        ]
