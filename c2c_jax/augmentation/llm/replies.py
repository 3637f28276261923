"""Finding the utterances and slot values in a chat model's reply, whatever surrounds them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import regex

from c2c_jax.augmentation.llm.candidates import (
    Entry,
    Reason,
    Rejection,
    UtteranceEntry,
    ValueEntry,
)
from c2c_jax.augmentation.llm.json_replies import parse_json_block
from c2c_jax.augmentation.llm.markup import has_markup
from c2c_jax.augmentation.llm.schema import Schema

_MAX_LINE_CHARACTERS = 5_000

_REASONING = re.compile(r"<think>.*?(</think>|\Z)", re.DOTALL)
_FENCE = re.compile(r"(?:```|~~~)[`~]*\s*([\w-]*)")
_JSON_START = re.compile(r'\{\s*("|$)|\[\s*(["{\[]|$)')
_TABLE_RULE = re.compile(r"[\s|:]*+-{2,}+[\s:]*+\|[\s|:-]*+")
_LIST_MARKER = re.compile(
    r"(?:[-*+\u2013\u2014]\s+|[\u2022\u00b7]\s*|\(?\d{1,4}(?:[.)]\s+|\u3001)"
    r"|(?i:utterance|example|user) ?\d*:\s+)+"
)
_EMPHASIS = re.compile(r"\*\*|`|\\(?=[\[\]_*#])|^(?:>\s*)+")
_QUOTED = regex.compile(r"[\p{Quotation_Mark}*_](.+)[\p{Quotation_Mark}*_],?")
_HEADING = re.compile(
    r"(?:(?:new\s+)?(?P<keyword>intent|utterances|examples|slot values|values|slot|entity|lookup"
    r"|synonym|regex)(?:\s+(?:for|of))?(?:\s*(?P<colon>[:=\uff1a])\s*|\s+|$))?"
    r"(?P<name>[^:\uff1a\[\]]*?)(?: ?\([^()]*\))?(?: ?(?P<separator>[:\uff1a])\s*(?P<rest>.*))?",
    re.IGNORECASE,
)
_UTTERANCE_KEYWORDS = ("intent", "utterances", "examples")


@dataclass
class Section:
    """The lines under one heading. `name` is their intent or their slot."""

    kind: Literal["utterances", "values", "other"]
    name: str | None = None
    has_markers: bool = False
    """Whether its items have bullets or numbers, so that a plain line is prose."""
    has_items: bool = False


def parse_reply(
    text: str, schema: Schema, section: Section | None = None, is_truncated: bool | None = None
) -> list[Entry]:
    """Splits a reply into entries. The last is flagged if the reply may have been cut off.

    Args:
        text: One or more replies, as Markdown, plain text, YAML or JSON.
        schema: The names that headings may have.
        section: What the lines before the first heading are, if the request implies it.
        is_truncated: Whether the reply was cut off, if the server has said.
    """
    parser = _ReplyParser(schema, section or Section("utterances", has_markers=True))
    lines = _REASONING.sub(lambda match: "\n" * match[0].count("\n"), text).split("\n")
    index = 0
    while index < len(lines):
        if _JSON_START.match(lines[index].strip()):
            entries, index = parse_json_block(lines, index, schema, parser.section.name)
            parser.entries += entries
            continue
        is_table_header = index + 1 < len(lines) and _TABLE_RULE.fullmatch(lines[index + 1])
        if not is_table_header:
            parser.parse_line(index + 1, lines[index].strip())
        index += 1
    if is_truncated is None and (parser.is_in_fence or lines[-1].strip()):
        parser.flag_last_item()
    elif is_truncated and parser.entries and lines[-1].strip():
        line, content = parser.entries[-1][:2]
        parser.entries[-1] = Rejection(line, str(content), Reason.TRUNCATED)
    return parser.entries


class _ReplyParser:
    def __init__(self, schema: Schema, section: Section):
        self.entries: list[Entry] = []
        self.section = section
        self.is_in_fence = False
        self._schema = schema
        self._follows_item = False
        self._is_last_item_open = False

    def flag_last_item(self) -> None:
        if self._is_last_item_open and not isinstance(last := self.entries[-1], Rejection):
            self.entries[-1] = last._replace(may_be_truncated=True)

    def parse_line(self, line: int, raw: str) -> None:
        follows_item, self._follows_item = self._follows_item, False
        if fence := _FENCE.fullmatch(raw):
            if self.is_in_fence and fence[1]:  # The previous reply ended inside its code block.
                self.flag_last_item()
            self.is_in_fence = bool(fence[1]) or not self.is_in_fence
            self._is_last_item_open = False
            if not self.is_in_fence:
                self._close_section()
            return
        if raw in ("<data>", "</data>") or not any(map(str.isalnum, raw)):
            return
        self._is_last_item_open = False
        if len(raw) > _MAX_LINE_CHARACTERS:
            self.entries.append(Rejection(line, raw, Reason.LENGTH))
            return
        text = _EMPHASIS.sub("", raw)
        marker = _LIST_MARKER.match(text)
        text = text[marker.end() :] if marker else text
        if text.startswith("|") or "\t" in text:
            entries = list(self._parse_table_row(line, text))
        else:
            is_title = bool(re.match(r"#+\s|\*\*[^*]*\*\*:?$", raw)) and not has_markup(text)
            text = re.sub(r"^#+\s+(\d+[.)]\s+)?", "", text)
            is_bare_item = not self.section.has_markers and (
                follows_item or self.is_in_fence or not self.section.has_items
            )
            entries = list(self._parse_text(line, text, is_title, bool(marker), is_bare_item))
        self.entries += entries
        if entries and not isinstance(entries[-1], Rejection):
            self._follows_item = self._is_last_item_open = True

    def _parse_text(
        self, line: int, text: str, is_title: bool, has_marker: bool, is_bare_item: bool
    ) -> Iterator[Entry]:
        if text.lower() in ("examples: |", "examples:") and not self.section.has_items:
            return
        if heading := self._parse_heading(text, is_title or not has_marker):
            section, rest = heading
            if rest:
                yield from _parse_item(line, rest, section, is_inline=True)
            if not rest or section.kind == "utterances":
                self.section = replace(section, has_items=bool(rest))
        elif is_title or text.endswith((":", "\uff1a")):
            self._close_section()
        elif re.match(r'"[^"]*"\s*:', text):
            yield Rejection(line, text, Reason.MALFORMED)  # A line of invalid JSON.
        elif has_markup(text) and self.section.kind != "utterances":
            self.section = Section("utterances", None, has_marker, has_items=True)
            yield UtteranceEntry(line, _unquote(text), None)
        elif self.section.kind != "other" and (
            has_marker or is_bare_item or has_markup(text) or " | " in text
        ):
            if has_marker and self.section.has_items and not self.section.has_markers:
                self._reject_introduction()
            self.section.has_markers |= has_marker
            self.section.has_items = True
            yield from _parse_item(line, text, self.section)
        else:
            self._close_section()
            yield Rejection(line, text, Reason.NOT_AN_ITEM)

    def _reject_introduction(self) -> None:
        """A line without a bullet or markup, just before the first bullet, is prose."""
        line, text = self.entries[-1][:2] if self.entries else (0, None)
        if isinstance(text, str) and not has_markup(text):
            self.entries[-1] = Rejection(line, text, Reason.NOT_AN_ITEM)

    def _close_section(self) -> None:
        """Prose ends a list, but may stand between a heading and its first item."""
        if self.section.has_items:
            self.section = Section("other")

    def _parse_heading(self, text: str, allows_bare_name: bool) -> tuple[Section, str] | None:
        """Returns the section that the line names, and any item that follows on the line."""
        if text.startswith("intent:") and text[7:].strip() in self._schema.intents.names:
            return Section("utterances", text[7:].strip()), ""  # The name may have any character.
        if not (match := _HEADING.fullmatch(text)):
            return None
        keyword, name = (match["keyword"] or "").lower(), _unquote(match["name"])
        rest = match["rest"] or ""
        # An utterance can begin with a keyword, or equal an intent's name, as `goodbye` does.
        has_colon = match["colon"] or (keyword == "values" and match["separator"])
        if keyword and (has_colon or not name or self._find_section(name)):
            if keyword in _UTTERANCE_KEYWORDS:
                return Section("utterances", name or None), rest
            is_list = name and keyword not in ("synonym", "regex")
            return Section("values", name) if is_list else Section("other"), rest
        section = self._find_section(name)
        if section and has_markup(rest):
            return Section("utterances", name), rest
        is_repeated = section and section.name == self.section.name
        if section and (match["separator"] or (allows_bare_name and not is_repeated)):
            return section, rest
        return None

    def _find_section(self, name: str) -> Section | None:
        if intent := self._schema.intents.find_name(name):
            return Section("utterances", intent)
        return Section("values", name) if self._schema.find_list_slots(name) else None

    def _parse_table_row(self, line: int, text: str) -> Iterator[Entry]:
        cells = [cell.strip() for cell in re.split(r"[|\t]", text) if cell.strip()]
        cells = cells[1:] if len(cells) > 1 and cells[0].rstrip(".").isdigit() else cells
        sections = [section for cell in cells if (section := self._find_section(cell))]
        items = [cell for cell in cells if has_markup(cell)] or [
            cell for cell in cells if not self._find_section(cell)
        ]
        # Any further column may hold the slots, or an unknown intent.
        if len(items) != 1:
            yield Rejection(line, text, Reason.MALFORMED)
        elif sections or len(cells) == 1:
            yield from _parse_item(line, items[0], (*sections, self.section)[0], bool(sections))
        else:
            yield UtteranceEntry(line, _unquote(items[0]), None)


def _parse_item(line: int, text: str, section: Section, is_inline: bool = False) -> Iterator[Entry]:
    if section.kind == "utterances":
        yield UtteranceEntry(line, _unquote(text), section.name)
    elif section.kind == "values" and section.name:
        commas = re.compile(r"[,;](?!\d)|(?<!\d),|[\u3001\uff0c]")
        is_list = is_inline or len(commas.findall(text)) > 1
        text = re.sub(r"^\[(.*?)\]?,?$", r"\1", text) if is_list else text
        values = commas.split(text) if is_list and "|" not in text else text.split("|")
        for value in filter(str.strip, values):
            yield ValueEntry(line, _unquote(value), section.name)
    else:
        yield Rejection(line, text, Reason.NOT_AN_ITEM)


def _unquote(text: str) -> str:
    match = _QUOTED.fullmatch(text.strip())
    return match[1] if match else text.strip()
