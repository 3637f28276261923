"""Which files of a Rasa project are read and copied.

A project also holds credentials, under any name. So a file is selected only if its content is
training data, a domain or a model config.
"""

import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from pathlib import Path

from c2c_jax.formats import rasa_markdown
from c2c_jax.storage.files import walk
from c2c_jax.storage.text_files import TextFile

_SUFFIXES = (".yml", ".yaml", ".json", ".md", ".txt")
_SETTINGS_PREFIXES = ("domain", "config")
_PACKAGE_DIRECTORIES = ("site-packages", "node_modules")

_TOP_LEVEL_KEY = re.compile(r"""^["']?([^\s#"':-][^\n"':]*+)["']? *:""", re.MULTILINE)
# endpoints.yml has an `nlu` key too, whose value is a mapping with a URL and a token.
_NLU_LIST = re.compile(r"""^["']?nlu["']? *:(?:\s|[#&].*)*+(?:-(?!-)|\[|intent)""", re.MULTILINE)
_MAIN_KEYS = {
    *("stories", "rules", "flows", "responses", "templates"),
    *("intents", "entities", "slots", "forms", "actions", "session_config"),
    *("pipeline", "policies"),
}
_OTHER_KEYS = {
    *("version", "nlu", "config", "e2e_actions"),
    *("recipe", "language", "additional_languages", "assistant_id", "importers"),
}
_STORY_ACTION = re.compile(r"^[ \t]*- *(utter|action)_\w+ *$", re.MULTILINE)
_PROSE_LINE = re.compile(r"^[ \t]*[^\s#*<>-]", re.MULTILINE)


class FileKind(Enum):
    YAML_NLU = auto()
    MARKDOWN_NLU = auto()
    JSON_NLU = auto()
    OTHER = auto()
    """Stories, rules, responses, a domain, a config or a lookup file."""


def load_project_files(directory: Path) -> dict[str, TextFile]:
    """Returns the files under `directory` that `classify_files` selects, by relative path."""
    paths = {path.relative_to(directory).as_posix(): path for path in _iter_paths(directory)}
    files: dict[str, TextFile] = {}
    for name, path in paths.items():
        if path.suffix != ".txt" and _classify_file(file := TextFile.load(path)):
            files[name] = file
    lookup_names = _find_lookup_names(files)
    return files | {n: TextFile.load(p) for n, p in paths.items() if p.name in lookup_names}


def classify_files(files: Mapping[str, TextFile]) -> dict[str, FileKind]:
    """Returns the kind of each of `files` that may be copied, and omits the others."""
    lookup_names = _find_lookup_names(files)
    kinds = {
        name: FileKind.OTHER if file.path.name in lookup_names else _classify_file(file)
        for name, file in files.items()
    }
    return {name: kind for name, kind in kinds.items() if kind}


def _iter_paths(directory: Path) -> Iterator[Path]:
    """In a project's root, only `data/`, the domain and the config are candidates."""
    is_root = (directory / "data").is_dir() and any(
        entry.name.startswith(_SETTINGS_PREFIXES) for entry in directory.iterdir()
    )
    for parent, subdirectories, names in walk(directory):
        subdirectories[:] = sorted(
            name for name in subdirectories if name[0] != "." and name not in _PACKAGE_DIRECTORIES
        )
        if is_root and parent == directory:
            subdirectories[:] = [name for name in subdirectories if name in ("data", "domain")]
            names = [name for name in names if name.startswith(_SETTINGS_PREFIXES)]
        for name in sorted(names):
            if name.endswith(_SUFFIXES) and name[0] != "." and (parent / name).is_file():
                yield parent / name


def _classify_file(file: TextFile) -> FileKind | None:
    # Undecodable training data must reach the reader, which reports it.
    text = file.text if file.encoding else file.data.decode("latin-1")
    if file.path.suffix in (".yml", ".yaml"):
        if _NLU_LIST.search(text):
            return FileKind.YAML_NLU
        keys = {key.strip() for key in _TOP_LEVEL_KEY.findall(text)}
        return FileKind.OTHER if keys & _MAIN_KEYS and keys <= _MAIN_KEYS | _OTHER_KEYS else None
    if file.path.suffix == ".json":
        return FileKind.JSON_NLU if re.match(r'\s*\{\s*"rasa_nlu_data"', text) else None
    if file.path.suffix == ".md" and "```" not in text:  # A README can quote training data.
        if rasa_markdown.HEADER.search(text):
            return FileKind.MARKDOWN_NLU
        if _STORY_ACTION.search(text) and not _PROSE_LINE.search(text):
            return FileKind.OTHER
    return None


def _find_lookup_names(files: Mapping[str, TextFile]) -> set[str]:
    """Returns the names of the text files that Markdown or JSON data give as lookup tables."""
    pattern = re.compile(r'(?:^[ \t]*|"elements": *")(?:[\w.-]++/)*+([\w.-]+\.txt)\b', re.MULTILINE)
    return {
        name
        for file in files.values()
        if file.path.suffix in (".md", ".json") and _classify_file(file)
        for name in pattern.findall(file.text)
    }
