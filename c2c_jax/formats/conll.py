"""CoNLL columns: one token a line, with a blank line between utterances."""

import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from c2c_jax.data import schemes
from c2c_jax.data.schemes import is_tag
from c2c_jax.data.spans import align_utterance
from c2c_jax.data.tokens import drop_blank_tokens
from c2c_jax.data.utterance import Utterance, check_text
from c2c_jax.errors import InputError
from c2c_jax.formats.base import Content, Document, Format
from c2c_jax.formats.conll_columns import infer_roles
from c2c_jax.formats.partitions import assign_partitions
from c2c_jax.formats.rows import NO_TEXT, Lexicon, Row, SkippedRow
from c2c_jax.storage.text_files import Source, TextFile

_FIELD = re.compile(r"(#\s*([\w.-]+)\s*[=:]\s*)(.*)")
_HEADER = re.compile(
    r"(?i)(\S+\s+)*?(token|word|form)s?\b.*\b(\w*(tag|label|slot|ner|bio)s?|gold|true)(\s.*)?"
)
_BLOCK = re.compile(r"(?:^[^\S\n]*+\S.*+\n?)++", re.MULTILINE)
_DOCUMENT_START = re.compile(r"^.{0,20}-DOCSTART-.*", re.MULTILINE)
_COMMENTS, _OTHER_COLUMNS = "comments", "columns"
_SAMPLE_SIZE = 1000
_MAX_LONE_BLOCK_LINES = 30


class _Block(NamedTuple):
    first_line: int
    lines: list[str]


class _Entry(NamedTuple):
    line: int
    tokens: Sequence[str]
    tags: Sequence[str]
    fields: dict[str, Any]


@dataclass(frozen=True)
class Conll(Format):
    name = "conll"
    suffixes = (".conll", ".bio", ".iob", ".iob2", ".bioes", ".bmes")

    separator: str = "\t"
    columns: Sequence[str] = ("token", "tag")
    """Each is `token`, `tag`, `intent`, `index` or `other`."""
    placeholders: Sequence[str] = ()
    """What new rows get in each `other` column: its constant value, or else `_`."""
    scheme: str = "BIO"
    first_index: int = 1
    intent_last: bool = False
    comments: Sequence[str] = ("# intent = ",)
    """The prefix of each comment that contains a field."""

    @classmethod
    def parse(cls, source: Source) -> Document:
        path = source.file.path
        names, text = _split_header(source.file)
        sample = list(islice(_iter_blocks(text), _SAMPLE_SIZE))
        _check_blocks(sample, bool(names), path)
        dialect = cls._infer_dialect(sample, names)
        entries, skipped_rows = [], []
        pending_fields, comments = dict[str, Any](), dict[str, str]()
        for block in _iter_blocks(text):
            entry = dialect._read_block(path, block, pending_fields, comments)
            pending_fields = {}
            if isinstance(entry, SkippedRow):
                skipped_rows.append(entry)
            elif entry.tokens:
                entries.append(entry)
            else:
                pending_fields = entry.fields  # Separate comments belong to the next utterance.
        if not (dialect.intent_last or "intent" in dialect.columns):
            comments.setdefault("intent", cls.comments[0])
        scheme = schemes.detect_scheme(entry.tags for entry in entries)
        rows = []
        for entry in entries:
            try:
                if any(entry.tokens):
                    rows.append(_build_row(entry, scheme, path))
                else:
                    skipped_rows.append(SkippedRow(NO_TEXT, path, entry.line, record=entry.fields))
            except ValueError as error:
                skipped_rows.append(SkippedRow.from_error(error, path, entry.line, entry.fields))
        dialect = replace(dialect, scheme=scheme, comments=tuple(comments.values()))
        return Document(dialect, source, assign_partitions(rows), skipped_rows)

    @classmethod
    def _infer_dialect(cls, blocks: Sequence[_Block], names: Sequence[str]) -> "Conll":
        """Lines that start with `#` can be comments, so they count only if there are no others."""
        lines = [[line for line in b.lines if not line.lstrip().startswith("#")] for b in blocks]
        if not any(lines):
            lines = [[line for line in b.lines if is_tag(line.split()[-1])] for b in blocks]
        table = [list(map(_split_cells, block)) for block in lines if block]
        widths = Counter(len(cells) for block in table for cells in block if len(cells) > 1)
        if not widths:
            return cls()
        width = widths.most_common(1)[0][0]
        last_lines = [block[-1] for block in table if len(block) > 1]
        intent_count = sum(len(c) < width and not is_tag(c[-1]) for c in last_lines)
        table = [full for block in table if (full := [c for c in block if len(c) == width])]
        columns = infer_roles(table, names)
        counts = [Counter(cells[i] for block in table for cells in block) for i in range(width)]
        starts = [block[0][columns.index("index")] for block in table if "index" in columns]
        return cls(
            separator="\t" if any("\t" in line.strip() for b in lines for line in b) else " ",
            columns=columns,
            placeholders=tuple(
                min(values) if len(values) == 1 and len(table) > 1 else "_"
                for role, values in zip(columns, counts, strict=True)
                if role == "other"
            ),
            scheme=schemes.BARE if schemes.has_bare_tags(counts[columns.index("tag")]) else "BIO",
            first_index=0 if "0" in starts else 1,
            intent_last=intent_count >= max(2, len(last_lines) / 2),
        )

    def _read_block(
        self, path: Path, block: _Block, fields: dict[str, Any], comments: dict[str, str]
    ) -> _Entry | SkippedRow:
        """Adds the block's fields to `fields`, and the prefixes of their comments to `comments`."""
        width, tag_index, scheme = len(self.columns), self.columns.index("tag"), self.scheme
        table = list(map(str.split, block.lines))
        irregular_indices = [
            index
            for index, cells in enumerate(table)
            if len(cells) != width or "#" in cells[0] or not is_tag(cells[tag_index], scheme)
        ]
        index = comment_count = 0  # The comments before the first token.
        try:
            for index in irregular_indices:
                follows_token = index > comment_count
                is_last = follows_token and index == len(table) - 1
                line = block.lines[index]
                table[index] = self._read_irregular_line(
                    line, follows_token, is_last, fields, comments
                )
                comment_count += not (follows_token or table[index])
            for index in range(len(table)) if "intent" in self.columns else ():
                if table[index]:
                    _set_field(fields, "intent", table[index][self.columns.index("intent")])
        except ValueError as error:
            return SkippedRow.from_error(error, path, block.first_line + index, fields)
        first_line = block.first_line + comment_count
        if not (table := list(filter(None, table))):
            return _Entry(first_line, (), (), fields)
        if self.placeholders:
            indices = [index for index, role in enumerate(self.columns) if role == "other"]
            fields[_OTHER_COLUMNS] = [[cells[index] for index in indices] for cells in table]
        columns = [tuple(map(sys.intern, column)) for column in zip(*table, strict=True)]
        return _Entry(first_line, columns[self.columns.index("token")], columns[tag_index], fields)

    def _read_irregular_line(
        self,
        line: str,
        follows_token: bool,
        is_last: bool,
        fields: dict[str, Any],
        comments: dict[str, str],
    ) -> list[str]:
        """Returns the cells of a token's line, or none for a comment or an intent."""
        text = line.strip()
        match = _FIELD.fullmatch(text)
        cells = [] if match and text.startswith("# ") else self._fit_cells(line)
        fits = len(cells) == len(self.columns)
        tag = cells[self.columns.index("tag")] if fits else ""
        is_tabbed_or_inside = follows_token or (fits and "\t" in text)
        has_tag = is_tag(tag, self.scheme if is_tabbed_or_inside or text[0] != "#" else "BIO")
        # `#a: B-b` is a token, but `# intent = e-mail` is not, even among four columns.
        if match and not (fits and (follows_token or has_tag)):
            key = match[2].lower() if match[2].lower() in ("intent", "text") else match[2]
            comments.setdefault(key, match[1])
            _set_field(fields, key, match[3])
        elif has_tag:
            return cells
        elif text[0] == "#" and not is_tabbed_or_inside:
            fields.setdefault(_COMMENTS, []).append(text)
        elif self.intent_last and is_last and not fits:
            _set_field(fields, "intent", text)
        elif fits:
            schemes.check_tag(tag, self.scheme)
        else:
            expected = f"{len(self.columns)} columns ({', '.join(self.columns)})"
            raise ValueError(f"expected {expected}, but found {len(cells)}")
        return []

    def _fit_cells(self, line: str) -> list[str]:
        """Returns the cells of `line`, with an empty token if the token is itself a space."""
        cells, last = _split_cells(line), len(self.columns) - 1
        if (
            "\t" not in line
            and self.columns[last] == "tag"
            and is_tag(tag := " ".join(cells[last:]))
        ):
            return [*cells[:last], tag]  # Label Studio keeps the spaces in a slot's name.
        if len(cells) == last:
            index = self.columns.index("token")
            padded = [*cells[:index], "", *cells[index:]]
            gap = {0: r"^\s", len(cells): r"\s$"}.get(index, r"\s\s")
            if re.search(gap, line) and is_tag(padded[self.columns.index("tag")]):
                return padded
        return line.split() if len(cells) < len(self.columns) else cells

    def check_row(self, row: Row) -> None:
        schemes.convert_from_bio(row.utterance.tags, self.scheme)

    def compose(self, rows: Sequence[Row], lexicon: Lexicon) -> str:
        prefixes = [match for prefix in self.comments if (match := _FIELD.fullmatch(prefix))]
        return "".join("\n".join(self._format_lines(row, prefixes)) + "\n\n" for row in rows)

    def extend(self, document: Document, rows: Sequence[Row]) -> Content:
        file = document.source.file
        line_end_count = file.text[len(file.text.rstrip()) :].count("\n")
        gap = "\n" * (2 - line_end_count) if rows else ""
        return file.apply_insertions((len(file.text), gap + self.compose(rows, document.lexicon)))

    def _format_lines(self, row: Row, prefixes: Sequence[re.Match[str]]) -> Iterator[str]:
        utterance = row.utterance
        fields = {**utterance.extra, "intent": utterance.intent}
        if isinstance(comments := fields.get(_COMMENTS), list):
            yield from (line for line in comments if re.fullmatch("#.*", str(line)))
        for match in prefixes:
            value = fields.get(match[2], fields.get(match[2].lower()))
            if value is None and match[2].lower() == "text":
                value = " ".join(row.get_annotated_text().text.split())
            if value is not None:
                yield f"{match[1]}{value}"
        table = zip(
            *(self._format_column(utterance, index) for index in range(len(self.columns))),
            strict=True,
        )
        if self.separator == "\t":
            yield "\n".join(map("\t".join, table))
        else:
            # Only tabs can separate cells that contain spaces.
            yield from (("\t" if " " in "".join(cells) else " ").join(cells) for cells in table)
        if self.intent_last and utterance.intent:
            yield utterance.intent

    def _format_column(self, utterance: Utterance, index: int) -> Sequence[str]:
        role, token_count = self.columns[index], len(utterance.tokens)
        if role == "token":
            return utterance.tokens
        if role == "tag":
            return schemes.convert_from_bio(utterance.tags, self.scheme)
        if role == "intent":
            return [utterance.intent or "_"] * token_count
        if role == "index":
            return [str(self.first_index + offset) for offset in range(token_count)]
        other_index = self.columns[:index].count("other")
        originals = utterance.extra.get(_OTHER_COLUMNS, ())
        if [len(cells) for cells in originals] == [len(self.placeholders)] * token_count:
            return [cells[other_index] for cells in originals]
        return [self.placeholders[other_index]] * token_count

    def describe(self) -> list[str]:
        last = ["intent on the last line"] if self.intent_last else []
        return [f"columns {' | '.join(self.columns)}", f"{self.scheme} tags", *last]


def _split_header(file: TextFile) -> tuple[list[str], str]:
    """Returns the header's cells, and the text with it and `-DOCSTART-` lines made blank."""
    text = _DOCUMENT_START.sub("", file.text) if "-DOCSTART-" in file.text else file.text
    text = text.replace("\n\ufeff", "\n")
    if (first := re.search(r"\S.*", text)) and _is_header(first[0]):
        return _split_cells(first[0]), text[: first.start()] + text[first.end() :]
    return [], text


def _iter_blocks(text: str) -> Iterator[_Block]:
    number, position = 1, 0
    for match in _BLOCK.finditer(text):
        number += text.count("\n", position, position := match.start())
        yield _Block(number, match[0].removesuffix("\n").split("\n"))


def _check_blocks(blocks: Sequence[_Block], has_header: bool, path: Path) -> None:
    """Every file that matches no other format is tried as columns, so it can be anything."""
    cells = (cell for block in blocks for line in block.lines for cell in line.split())
    if blocks and not any(map(is_tag, cells)):
        cause = "not a known format: no column has tags such as O and B-slot"
        raise InputError(cause, path, blocks[0].first_line)
    if len(blocks) == 1 and _lacks_boundaries(blocks[0].lines, has_header):
        cause = "the file would be one utterance; put a blank line after each, or add their ids"
        raise InputError(cause, path, blocks[0].first_line)


def _lacks_boundaries(lines: Sequence[str], has_header: bool) -> bool:
    """Whether the only block of a file is more likely to be several utterances than one."""
    has_inner_sentence_end = any(line.split()[0] in (".", "?", "!") for line in lines[:-1])
    return has_inner_sentence_end or len(lines) > (3 if has_header else _MAX_LONE_BLOCK_LINES)


def _is_header(line: str) -> bool:
    line = line.strip()[:200]
    has_tag = any(map(is_tag, line.split()))
    return bool(_HEADER.fullmatch(line)) and line[0] != "#" and not has_tag


def _split_cells(line: str) -> list[str]:
    line = line.strip()
    return [cell for part in line.split("\t" if "\t" in line else " ") if (cell := part.strip())]


def _set_field(fields: dict[str, Any], key: str, value: str) -> None:
    if key != "intent":
        fields[key] = value if key not in (_COMMENTS, _OTHER_COLUMNS) else [value]
    elif value not in ("", "_"):
        check_text(value, "intent")
        if fields.setdefault(key, value) != value:
            raise ValueError(f"the intent is {value!r:.60} here, but {fields[key]!r:.60} above")


def _build_row(entry: _Entry, scheme: str, path: Path) -> Row:
    line, tokens, tags, fields = entry
    intent = fields.pop("intent", None)
    utterance = drop_blank_tokens(tokens, schemes.convert_to_bio(tags, scheme), intent, fields)
    if annotated_text := align_utterance(utterance, fields.get("text")):
        del fields["text"]
    token_lines: Sequence[int] = range(line, line + len(tokens))
    if not all(tokens):
        token_lines = [number for number, token in zip(token_lines, tokens, strict=True) if token]
    return Row(utterance, annotated_text, path, line, token_lines=token_lines)
