"""Finds the names of integer labels in file metadata and in sidecar files."""

from collections.abc import Sequence
from typing import Any

from c2c_jax.data import schemes
from c2c_jax.formats import json_text
from c2c_jax.storage.text_files import Source

_SIDECARS = ("labels.txt", "label.json", "labels.json", "dataset_info.json", "dataset_infos.json")


def find_tag_names(source: Source, key: str, header: Any) -> tuple[str, ...]:
    """Returns the tags of the field `key` by index, from `header` or else from a sidecar file."""
    if names := _search_tags(header, key):
        return names
    for file in filter(None, map(source.find_file, _SIDECARS)):
        if file.path.suffix == ".txt":
            content: Any = [line.strip() for line in file.iter_lines() if line.strip()]
        else:
            content = [node.value for node in json_text.iter_top_level(file)]
        if names := _search_tags(content, key):
            return names
    return ()


def find_class_names(header: Any, key: str) -> tuple[str, ...]:
    """Returns the names of the field `key` if `header` declares it a Hugging Face `ClassLabel`."""
    try:
        return tuple(map(str, header["info"]["features"][key]["names"]))
    except (KeyError, TypeError):
        return ()


def get_class_name(index: Any, names: Sequence[str], role: str) -> str:
    if not (str(index).isdecimal() and int(index) < len(names)):
        raise ValueError(f"the {role} {index!r:.60} has no name: expected 0 to {len(names) - 1}")
    return names[int(index)]


def get_class_index(name: str, names: Sequence[str], role: str) -> int:
    if name not in names:
        raise ValueError(f"the file's list of {role} has no {name}")
    return names.index(name)


def _search_tags(value: Any, key: str) -> tuple[str, ...]:
    """Returns the first list of tags or mapping of tags and indices, under `key` if present."""
    if isinstance(value, dict):
        if key in value:
            return _search_tags(value[key], key)
        indices = [str(index) for index in range(len(value))]
        for table in (value, {str(index): name for name, index in value.items()}):
            if value and table.keys() == set(indices):
                return _search_tags([table[index] for index in indices], key)
        value = list(value.values())
    elif isinstance(value, list) and value and all(isinstance(name, str) for name in value):
        return tuple(value) if "O" in value or all(map(schemes.is_tag, value)) else ()
    children = value if isinstance(value, list) else []
    return next(filter(None, (_search_tags(child, key) for child in children)), ())
