"""A corpus's intent and slot names, looked up as a chat model may spell them."""

import re
from collections import defaultdict
from collections.abc import Iterable

from c2c_jax.data.utterance import collect_slots, normalize_text
from c2c_jax.formats import Corpus
from c2c_jax.formats.rows import iter_mentions


class NameIndex:
    """Ignores case and separators, unless that makes two names equal."""

    def __init__(self, names: Iterable[str]):
        self.names = list(dict.fromkeys(names))
        self._by_key: dict[str, list[str]] = defaultdict(list)
        for name in self.names:
            self._by_key[_normalize_name(name)].append(name)

    def find_name(self, spelling: str) -> str | None:
        matches = self._by_key.get(_normalize_name(spelling), [])
        if spelling in matches:
            return spelling
        return matches[0] if len(matches) == 1 else None


class Schema:
    def __init__(self, corpus: Corpus):
        self.intents = NameIndex(utterance.intent for utterance in corpus if utterance.intent)
        self.slots = NameIndex(collect_slots(corpus))
        self._entity_slots: dict[str, set[str]] = defaultdict(set)
        for slot, label, _ in iter_mentions(corpus.document.rows if corpus.document else ()):
            if slot in self.slots.names:
                self._entity_slots[_normalize_name(label.entity)].add(slot)

    def find_list_slots(self, name: str) -> list[str]:
        """The slots that a value list is for. An entity's name stands for all of its roles."""
        slot = self.slots.find_name(name)
        roles = self._entity_slots.get(_normalize_name(name), set())
        return sorted(roles | {slot} if slot else roles)


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", normalize_text(name)) or name
