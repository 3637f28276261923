"""The formats of Rasa training data: a YAML file, a Markdown file, or a project directory."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from c2c_jax.formats import rasa_markdown, rasa_yaml, yaml_text
from c2c_jax.formats.base import Content, Document, Format
from c2c_jax.formats.rasa_examples import TrainingData, format_example, get_lists
from c2c_jax.formats.rasa_project import FileKind, classify_files, load_project_files
from c2c_jax.formats.rows import Lexicon, Row, SkippedRow, group_by_intent
from c2c_jax.storage.text_files import Source, TextFile, join_lines

HAS_NLU = re.compile(r"""^["']?nlu["']? *:""", re.MULTILINE)
_TEST_FILE = re.compile(r"(.*/)?(tests?/.*|tests?(_[^/]*)?\.(ya?ml|md))")


@dataclass(frozen=True)
class Rasa(Format):
    name = "rasa"
    suffixes: ClassVar[tuple[str, ...]] = (".yml", ".yaml")
    # The origin is not written, but tells `format_example` which spans it may trim.
    keeps_origin = True

    version: str = TrainingData.version
    is_markdown: bool = False

    @classmethod
    def parse(cls, source: Source) -> Document:
        data = TrainingData()
        (rasa_markdown if cls.is_markdown else rasa_yaml).read_file(source.file, data)
        return cls(data.version)._make_document(source, data)

    def _make_document(self, source: Source, data: TrainingData) -> Document:
        unconverted_content = list(dict.fromkeys(data.unconverted_content))
        return Document(
            self, source, data.rows, data.skipped_rows, data.lexicon, data, unconverted_content
        )

    def check_row(self, row: Row) -> None:
        example = format_example(row)
        if self.is_markdown:
            rasa_markdown.check_example(example)

    @property
    def checks_while_composing(self) -> bool:
        return not self.is_markdown

    def compose(self, rows: Sequence[Row], lexicon: Lexicon) -> Content:
        syntax = rasa_markdown if self.is_markdown else rasa_yaml
        lines = []
        for intent, group in group_by_intent(rows).items():
            lines += syntax.format_intent_block(intent, group)
        for kind, lists in get_lists(lexicon).items():
            for name, items in lists.items():
                items = [yaml_text.LINE_BREAKS.sub(" ", item).strip() for item in items]
                lines += syntax.format_block(kind, name, items)
        if self.is_markdown:
            return join_lines(lines).lstrip()
        header = [f"version: {yaml_text.format_flow(self.version)}", "nlu:"]
        return rasa_yaml.escape_additions([join_lines(header + lines)])[0]

    def extend(self, document: Document, rows: Sequence[Row]) -> Content:
        data: TrainingData = document.anchors
        if data.block_anchor is None:
            raise ValueError("cannot add to an `nlu` list in brackets; write it with dashes")
        syntax = rasa_markdown if self.is_markdown else rasa_yaml
        additions: dict[Path, dict[int, str]] = defaultdict(lambda: defaultdict(str))
        groups = group_by_intent(rows)
        # New blocks go below the examples that are added to the last block.
        for intent in sorted(groups, key=lambda intent: intent not in data.example_anchors):
            if anchor := data.example_anchors.get(intent):
                lines = [format_example(row) for row in groups[intent]]
            else:
                anchor, lines = (
                    data.block_anchor,
                    syntax.format_intent_block(intent, groups[intent]),
                )
            additions[anchor.file.path][anchor.line] += join_lines(
                anchor.prefix + line for line in lines
            )
        files = document.source.files
        content = {name: self._insert(file, additions[file.path]) for name, file in files.items()}
        return content if self.is_directory else content[document.source.path.name]

    def _insert(self, file: TextFile, additions: dict[int, str]) -> str | bytes:
        """Returns `file` with each of `additions` after the line that is its key."""
        texts = list(additions.values())
        texts = texts if self.is_markdown else rasa_yaml.escape_additions(texts, file)
        return file.apply_insertions(*map(file.insert_after_line, additions, texts))


@dataclass(frozen=True)
class RasaMarkdown(Rasa):
    name = "rasa-markdown"
    suffixes = (".md",)

    is_markdown: bool = True


@dataclass(frozen=True)
class RasaProject(Rasa):
    name = "rasa-project"
    suffixes = ()
    is_directory = True

    @classmethod
    def parse(cls, source: Source) -> Document:
        files = load_project_files(source.path) if source.on_disk else source.files
        # A stored source is filtered too: an earlier release may have stored credentials.
        kinds = classify_files(files)
        source = replace(source, files={name: files[name] for name in kinds})
        # Markdown beside YAML is left over from `rasa data convert`, and Rasa 3 ignores it.
        is_markdown = FileKind.YAML_NLU not in kinds.values()
        data = TrainingData()
        for name, file in source.files.items():
            partition = "test" if _TEST_FILE.fullmatch(name) else None
            if kinds[name] is FileKind.YAML_NLU:
                rasa_yaml.read_file(file, data, partition)
            elif kinds[name] is FileKind.MARKDOWN_NLU and is_markdown:
                rasa_markdown.read_file(file, data, partition)
            elif kinds[name] is FileKind.OTHER:
                data.unconverted_content.append(name)
            else:
                data.skipped_rows.append(SkippedRow("in a file that is not YAML", file.path, None))
        if not {FileKind.YAML_NLU, FileKind.MARKDOWN_NLU} & {*kinds.values()}:
            raise ValueError("the directory has no seq.in and no Rasa YAML files; name one file")
        return cls(data.version, is_markdown)._make_document(source, data)

    def compose(self, rows: Sequence[Row], lexicon: Lexicon) -> Content:
        return {"nlu.md" if self.is_markdown else "nlu.yml": str(super().compose(rows, lexicon))}
