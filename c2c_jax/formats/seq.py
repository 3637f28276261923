"""A directory of parallel files: tokens in `seq.in`, tags in `seq.out`, intents in `label`."""

from collections.abc import Sequence
from dataclasses import dataclass

from c2c_jax.data import schemes
from c2c_jax.data.tokens import remove_inner_spaces, split_on_spaces
from c2c_jax.data.utterance import Utterance, check_text, check_tokens
from c2c_jax.errors import InputError
from c2c_jax.formats.base import Content, Document, Format
from c2c_jax.formats.rows import Lexicon, Row, SkippedRow
from c2c_jax.storage.text_files import Source, TextFile, join_lines

FILES = ("seq.in", "seq.out", "label")


@dataclass(frozen=True)
class Seq(Format):
    name = "seq"
    is_directory = True
    file_names = FILES

    scheme: str = "BIO"

    @classmethod
    def parse(cls, source: Source) -> Document:
        token_file, tag_file, intent_file = map(source.find_file, FILES)
        if token_file is None or tag_file is None:
            raise InputError("No such file", source.path / FILES[token_file is not None])
        token_lines = [line.strip() for line in token_file.iter_lines()]
        tag_lines = _read_parallel_lines(tag_file, token_lines)
        intents = _read_parallel_lines(intent_file, token_lines) if intent_file else None
        scheme = schemes.detect_scheme(map(str.split, tag_lines))
        rows, skipped_rows, last_line = [], [], 0
        for index, line in enumerate(token_lines):
            if not line:
                continue
            tokens, last_line = tuple(split_on_spaces(line)), index + 1
            intent = (intents[index] or None) if intents else None
            current_file = token_file
            try:
                check_tokens(tokens)
                if intent_file and intent:
                    current_file = intent_file
                    check_text(intent, "intent")
                current_file = tag_file
                tags = schemes.convert_to_bio(tag_lines[index].split(), scheme)
                rows.append(Row(Utterance(tokens, tags, intent), None, token_file.path, last_line))
            except ValueError as error:
                skipped_rows.append(SkippedRow.from_error(error, current_file.path, last_line))
        return Document(cls(scheme), source, rows, skipped_rows, anchors=last_line)

    def check_row(self, row: Row) -> None:
        schemes.convert_from_bio(row.utterance.tags, self.scheme)

    def compose(self, rows: Sequence[Row], lexicon: Lexicon) -> dict[str, str]:
        utterances = [remove_inner_spaces(row.utterance) for row in rows]
        columns = [
            [utterance.text for utterance in utterances],
            [" ".join(schemes.convert_from_bio(u.tags, self.scheme)) for u in utterances],
            [utterance.intent or "" for utterance in utterances],
        ]
        return {
            name: join_lines(lines)
            for name, lines in zip(FILES, columns, strict=True)
            if any(lines)
        }

    def extend(self, document: Document, rows: Sequence[Row]) -> Content:
        additions, content = self.compose(rows, document.lexicon), {}
        for name in FILES:
            if name in additions or name in document.source.files:
                file = document.source.files.get(name, TextFile(document.source.path / name))
                addition = additions.get(name, "\n" * len(rows))
                content[name] = file.apply_insertions(
                    file.insert_after_line(document.anchors, addition)
                )
        return content

    def describe(self) -> list[str]:
        return [f"{self.scheme} tags"]


def _read_parallel_lines(file: TextFile, token_lines: list[str]) -> list[str]:
    """Returns the lines of `file`, which must be parallel to those of `seq.in`."""
    lines = [line.strip() for line in file.iter_lines()]
    for index, line in enumerate(lines):
        if line and not any(token_lines[index : index + 1]):
            raise InputError("seq.in has no tokens on this line", file.path, index + 1)
    if any(token_lines[len(lines) :]):
        raise InputError("the file ends before seq.in does", file.path, len(lines) + 1)
    return lines
