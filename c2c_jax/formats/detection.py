"""Detects the format of an input from its name and content."""

import re
from pathlib import Path

from c2c_jax.formats import delimited, fields, json_text, rasa, rasa_markdown, seq
from c2c_jax.formats.base import Format
from c2c_jax.formats.conll import Conll
from c2c_jax.formats.dialogflow import Dialogflow, DialogflowAgent
from c2c_jax.formats.excel import Xlsx
from c2c_jax.formats.json_dialects import Clu, Jsonl, RasaJson
from c2c_jax.formats.label_studio import LabelStudio
from c2c_jax.formats.parquet import Parquet
from c2c_jax.formats.partitions import SPLIT_KEYS
from c2c_jax.formats.snips import Snips, SnipsNlu
from c2c_jax.formats.token_tables import UTTERANCE_KEY
from c2c_jax.storage.text_files import Source, TextFile

# A CoNLL file can start with a bracket too, but then its first line ends in a tag.
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]"](?!.*\s[OBI](-\S+)? *\n))')
_TAG_SEQUENCE = re.compile(r"\t(O|[BI]-\S+) (O\b|[BI]-)")
_SAMPLE_LENGTH = 20_000


def detect_format(source: Source) -> type[Format]:
    """Returns the format to parse `source` with. Its parser can refine that to a related one."""
    if source.is_directory:
        return _detect_directory_format(source.path)
    file, suffix = source.file, source.path.suffix.lower()
    if suffix in Xlsx.suffixes or file.data.startswith(b"PK\3\4"):
        return Xlsx
    if suffix in Parquet.suffixes or file.data.startswith(b"PAR1"):
        return Parquet
    if suffix not in Conll.suffixes:
        if suffix in Jsonl.suffixes or _JSON_START.match(file.text[:_SAMPLE_LENGTH]):
            return _detect_json_format(file)
        if suffix in rasa.Rasa.suffixes or rasa.HAS_NLU.search(file.text[:100_000]):
            return rasa.Rasa
        if suffix in rasa.RasaMarkdown.suffixes or rasa_markdown.HEADER.match(file.text.lstrip()):
            return rasa.RasaMarkdown
    if suffix in delimited.Csv.suffixes or delimited.infer_missing_header(file):
        return delimited.Csv
    header = delimited.find_header(file, min_score=1 if suffix == ".tsv" else 2)
    return delimited.Csv if header and not _is_conll(file, header, suffix) else Conll


def _is_conll(file: TextFile, header: delimited.Header, suffix: str) -> bool:
    """Whether a file with a header has a token a line, and no column that only tables support."""
    lines = file.text[:_SAMPLE_LENGTH].split("\n")[header.line :]
    has_table_column = fields.find_keys(header.names, SPLIT_KEYS) or any(
        UTTERANCE_KEY.fullmatch(fields.normalize_key(name)) for name in header.names
    )
    if has_table_column and not any(line.startswith("# ") for line in lines):
        return False
    if suffix in Conll.suffixes:
        return True
    rows = [line.split("\t") for line in lines if line.strip() and not line.startswith("# ")]
    token_rows = [row for row in rows if "O" in map(str.upper, map(str.strip, row))]
    sequence_count = sum(bool(_TAG_SEQUENCE.search(line)) for line in lines)
    return header.delimiter == "\t" and len(token_rows) > max(len(rows) / 5, 10 * sequence_count)


def _detect_json_format(file: TextFile) -> type[Format]:
    nodes = json_text.iter_top_level(file, allow_invalid_lines=True)
    root = next((node.value for node in nodes if not node.error), None)
    candidates = (RasaJson, Clu, LabelStudio, Dialogflow, SnipsNlu, Snips)
    return next((candidate for candidate in candidates if candidate.matches(root)), Jsonl)


def _detect_directory_format(directory: Path) -> type[Format]:
    if (directory / seq.FILES[0]).exists():
        return seq.Seq
    if subdirectories := sorted(str(path.parent) for path in directory.glob("*/seq.in")):
        raise ValueError(f"the directory has no seq.in; name one of {', '.join(subdirectories)}")
    return DialogflowAgent if DialogflowAgent.find_files(directory) else rasa.RasaProject
