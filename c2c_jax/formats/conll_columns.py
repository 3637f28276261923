"""Infers the role of each column of a CoNLL file."""

import re
from collections.abc import Sequence

from c2c_jax.data import schemes
from c2c_jax.formats import fields

_PHRASE_TAG = re.compile(r".-(NP|VP|PP)")
_PLACEHOLDER = re.compile(r"[\W\d_]*|O|[BI]-.*|-?X-?|NN[PS]*|POS|UNK")

_Column = list[list[str]]
"""The cells of one column, by utterance."""


def infer_roles(table: Sequence[Sequence[list[str]]], names: Sequence[str]) -> tuple[str, ...]:
    """Returns `token`, `tag`, `intent`, `index` or `other` for each column.

    Args:
        table: The cells of each line of each utterance. All lines have the same number.
        names: The header's cells, or none.
    """
    width = len(table[0][0])
    columns = [[[cells[index] for cells in block] for block in table] for index in range(width)]
    names = names if len(names) == width else [""] * width
    roles = ["other"] * width
    roles[_find_tag_column(columns, names)] = "tag"
    free = [index for index, role in enumerate(roles) if role == "other"]
    constant = [index for index in free if all(len(set(block)) == 1 for block in columns[index])]
    numeric = [index for index in free if _usually_starts_with(r"\d+", columns[index])]
    is_named_token = [bool(fields.find_keys([name], fields.TOKENS)) for name in names]
    token = min(free, key=lambda i: (not is_named_token[i], i in numeric, i in constant))
    if counters := [i for i in numeric if i != token and _usually_starts_with("[01]", columns[i])]:
        roles[min(counters, key=lambda index: index in constant)] = "index"
    roles[token] = "token"
    for index in constant if any(len(block) > 1 for block in table) else ():
        if index != token and _contains_intents(columns[index], names[index]):
            roles[index] = "intent"
            break
    return tuple(roles)


def _usually_starts_with(pattern: str, column: _Column) -> bool:
    return sum(bool(re.fullmatch(pattern, block[0])) for block in column) >= len(column) / 2


def _contains_intents(column: _Column, name: str) -> bool:
    if name and not ("intent" in name.lower() or fields.find_keys([name], fields.INTENT)):
        return False
    values = [block[0] for block in column]
    are_ids = len(set(values)) == len(values) and all(value[-1].isdigit() for value in values)
    return not are_ids and not all(map(_PLACEHOLDER.fullmatch, values))


def _find_tag_column(columns: Sequence[_Column], names: Sequence[str]) -> int:
    cells = [[cell for block in column for cell in block] for column in columns]

    def rank_column(index: int) -> tuple[int, ...]:
        tags = list(filter(schemes.is_tag, cells[index]))
        labelled_count = sum(len(tag) > 1 for tag in tags)
        if len(tags) <= len(cells[index]) / 2:
            return False, len(tags), index
        # CoNLL-2003 also has phrase tags, and GermEval a second layer that is nearly all O.
        has_phrase_tags = any(map(_PHRASE_TAG.fullmatch, tags))
        name_rank = fields.rank_label_key(names[index])
        return (
            True,
            not has_phrase_tags,
            -name_rank,
            labelled_count < len(tags),
            labelled_count,
            index,
        )

    best = max(range(len(columns)), key=rank_column)
    # Of two columns that use the same slots, the first is the gold standard, as for conlleval.
    slots = [{cell[2:] for cell in column if schemes.is_tag(cell)} - {""} for column in cells]
    for index in range(best):
        shares_slots = len(slots[index] & slots[best]) >= max(1, len(slots[index]) / 2)
        if shares_slots and rank_column(index)[:3] >= rank_column(best)[:3]:
            return index
    return best
