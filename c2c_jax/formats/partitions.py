"""Assigns rows to the train, dev and test partitions from their fields."""

import re
from collections.abc import Sequence

from c2c_jax.formats.fields import find_keys, normalize_key
from c2c_jax.formats.rows import Row

PARTITIONS = ("train", "dev", "test")

_NAMES = {
    "train": re.compile(r"(.*_)?train(ing)?(set|data)?([_\d].*)?"),
    "dev": re.compile(
        r"(.*_)?(dev|devel|development|eval(uation)?|val|valid|validation)(set)?([_\d].*)?"
    ),
    "test": re.compile(r"(.*_)?(test(ing|[ab])?|h[eo]ld_?out|unseen|blind)(set|data)?([_\d].*)?"),
}
SPLIT_KEYS = ["partition", "split", "data_split", "dataset_split", "split_name", "train_test"]
# These can also name a row's source, so only the values in `_NAMES` count.
_AMBIGUOUS_KEYS = ["set", "subset", "dataset", "data_set", "fold", "usage"]


def parse_partition(name: object) -> str | None:
    """Returns the partition that `name` stands for, such as "test" for "Hold-out", or None."""
    key = normalize_key(name) if isinstance(name, str) else ""
    return next((partition for partition in _NAMES if _NAMES[partition].fullmatch(key)), None)


def assign_partitions(rows: list[Row]) -> list[Row]:
    """Sets `partition` from a field such as `split` or `is_test`, on the rows that have none."""
    keys = list(dict.fromkeys(key for row in rows for key in row.utterance.extra))
    for key in keys:
        if partitions := _read_partitions(key, rows):
            rows = [
                row._replace(partition=row.partition or partition)
                for row, partition in zip(rows, partitions, strict=True)
            ]
    return rows


def _read_partitions(key: str, rows: Sequence[Row]) -> list[str | None]:
    """Returns each row's partition by the field `key`, or an empty list if it marks none."""
    flagged = parse_partition(key)
    if not (flagged or find_keys([key], SPLIT_KEYS + _AMBIGUOUS_KEYS)):
        return []
    values = [str(row.utterance.extra.get(key, "")).strip().lower() for row in rows]
    flags = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
    table = {value: parse_partition(value) for value in set(values) - {"", "none", "nan"}}
    if flagged and table.keys() <= flags.keys():
        unflagged = "test" if flagged == "train" else None
        table = {value: flagged if flags[value] else unflagged for value in table}
    elif "train" in table.values() and find_keys([key], SPLIT_KEYS):
        # Beside rows that are marked for training, any other split is held out.
        table = {value: partition or "test" for value, partition in table.items()}
    return [table.get(value) for value in values]
