"""Reads the user's lists of slot values and overrides of slot types."""

import difflib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from yaml import MappingNode

from c2c_jax.data.utterance import check_tokens, collect_slots, normalize_text
from c2c_jax.errors import InputError
from c2c_jax.formats import delimited, fields, json_dialects, json_text, rasa, yaml_text
from c2c_jax.formats.base import Corpus
from c2c_jax.formats.reading import PathLike, check_suffix
from c2c_jax.formats.rows import Lexicon, iter_mentions
from c2c_jax.storage.files import as_path, translate_errors
from c2c_jax.storage.text_files import Source, TextFile

_NAME_COLUMNS = ["slot", "entity", "slot_name"]
_VALUE_COLUMNS = ["value", "values", "slot_value", "text"]
_MAX_HEADER_ROW = 10
_VALUES_KEY = "values"
_OVERRIDE_KEYS = ("type", "pattern")


class _Entry(NamedTuple):
    line: int | None
    name: str
    """A slot or an entity."""
    text: str
    key: str = _VALUES_KEY


def read_values(path: PathLike, corpus: Corpus) -> dict[str, Any]:
    """Reads a file of slot values for the `values` argument of `augment`.

    Args:
        path: A YAML or JSON mapping, a two-column table, or a Rasa file with lookup tables.
        corpus: The corpus whose slots the file names. An entity's name selects all of its roles
            and groups.

    Returns:
        For each slot, a list of tokenized values. For a slot with a `type` or a `pattern`, a
        mapping of that key, with the list under `values` if there is one.
    """
    path = as_path(path)
    check_suffix(path)
    slots_by_name = _index_slots(corpus)
    values: dict[str, dict[tuple[str, ...], None]] = defaultdict(dict)
    overrides: dict[str, dict[str, Any]] = defaultdict(dict)
    for line, name, text, key in _iter_entries(Source.load(path)):
        with translate_errors(path, line):
            if name not in slots_by_name:
                suggestion = _suggest_name(name, list(slots_by_name))
                raise ValueError(f"the corpus has no slot {name!r:.60}{suggestion}")
            if key in _OVERRIDE_KEYS:
                for slot in slots_by_name[name]:
                    overrides[slot][key] = text
            elif key != _VALUES_KEY:
                expected = "expected type, pattern or values"
                raise ValueError(f"slot {name!r} has unknown key {key!r:.60}; {expected}")
            elif tokens := corpus.tokenize(text):
                check_tokens(tokens)
                for slot in slots_by_name[name]:
                    values[slot][tokens] = None
    if not (values or overrides):
        raise InputError("no slot values found", path)
    lists = {slot: list(distinct) for slot, distinct in values.items()}
    for slot in overrides.keys() & lists.keys():
        overrides[slot][_VALUES_KEY] = lists[slot]
    return {**lists, **overrides}


def _index_slots(corpus: Corpus) -> dict[str, dict[str, None]]:
    """Maps each slot's name and each entity's name to its slots, in order."""
    slots_by_name = {slot: dict.fromkeys([slot]) for slot in collect_slots(corpus)}
    for slot, label, _ in iter_mentions(corpus.document.rows if corpus.document else ()):
        if slot in slots_by_name:
            slots_by_name.setdefault(label.entity, {})[slot] = None
    return slots_by_name


def _suggest_name(name: str, names: list[str]) -> str:
    by_normalized = {normalize_text(candidate): candidate for candidate in names}
    closest = difflib.get_close_matches(normalize_text(name), by_normalized, n=1, cutoff=0)
    return f"; the closest is {by_normalized[closest[0]]!r}" if closest else ""


def _iter_entries(source: Source) -> Iterator[_Entry]:
    suffix = source.path.suffix.lower()
    if suffix in (".xlsx", ".parquet"):
        raise InputError(f"values cannot be read from {suffix}; save them as CSV", source.path)
    if suffix in rasa.Rasa.suffixes:
        return _iter_yaml_entries(source)
    return _iter_json_entries(source) if suffix == ".json" else _iter_table_entries(source.file)


def _iter_lookup_entries(lexicon: Lexicon) -> Iterator[_Entry]:
    for name, texts in lexicon.lookups.items():
        yield from (_Entry(None, name, text) for text in texts)


def _iter_yaml_entries(source: Source) -> Iterator[_Entry]:
    file = source.file
    try:
        root = yaml_text.parse_document(file)
    except InputError as error:
        hint = "; put a pattern in single quotes" if "escape" in str(error) else ""
        raise InputError(f"{error}{hint}") from None
    members = yaml_text.get_members(file, root) if root else {}
    if "nlu" in members:
        yield from _iter_lookup_entries(rasa.Rasa.parse(source).lexicon)
        return
    for name, node in members.items():
        is_mapping = isinstance(node, MappingNode)
        options = yaml_text.get_members(file, node) if is_mapping else {_VALUES_KEY: node}
        for key, option in options.items():
            for item in yaml_text.get_items(file, option) if key == _VALUES_KEY else [option]:
                yield _Entry(item.start_mark.line + 1, name, yaml_text.get_scalar(file, item), key)


def _iter_json_entries(source: Source) -> Iterator[_Entry]:
    file = source.file
    for root in json_text.iter_top_level(file):
        is_object = isinstance(root.value, dict)
        if is_object and json_dialects.RASA_ROOT in root.value:
            yield from _iter_lookup_entries(json_dialects.RasaJson.parse(source).lexicon)
            return
        for member in json_text.get_children(file, root) if is_object else [root]:
            is_mapping = isinstance(member.value, dict)
            for option in json_text.get_children(file, member) if is_mapping else [member]:
                line = file.get_line_number(option.start)
                key = option.key if is_mapping else _VALUES_KEY
                is_list = key == _VALUES_KEY and isinstance(option.value, list)
                items = list(json_text.get_children(file, option)) if is_list else [option]
                types = (str, int, float) if is_list else () if key == _VALUES_KEY else (str,)
                if not member.key or any(type(item.value) not in types for item in items):
                    expected = '{"slot": ["value", ...], "other": {"type": "city"}, ...}'
                    raise InputError(f"expected {expected}", file.path, line)
                for item in items:
                    # A number keeps its spelling, such as the last zero of 1.50.
                    is_text = isinstance(item.value, str)
                    text = item.value if is_text else file.text[item.start : item.end]
                    yield _Entry(line, member.key, text, key)


def _iter_table_entries(file: TextFile) -> Iterator[_Entry]:
    last_line = file.text.strip().rpartition("\n")[2]
    delimiter = min(delimited.DELIMITERS, key=lambda mark: (last_line + mark).index(mark))
    rows = list(delimited.read_cells(file, delimiter))
    name_index, value_index = 0, 1
    for row_index, (_, row) in enumerate(rows[:_MAX_HEADER_ROW]):
        names, values = fields.find_keys(row, _NAME_COLUMNS), fields.find_keys(row, _VALUE_COLUMNS)
        if names and values:
            name_index, value_index = row.index(names[0]), row.index(values[0])
            rows = rows[row_index + 1 :]
            break
    column_count = max(name_index, value_index) + 1
    for line, row in rows:
        if len(row) < column_count or any(row[column_count:]):
            raise InputError("expected two cells, a slot and a value", file.path, line)
        yield _Entry(line, row[name_index], row[value_index])
