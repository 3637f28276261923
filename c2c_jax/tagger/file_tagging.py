"""Tags a file, and writes the predictions."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm.auto import tqdm

from c2c_jax import formats
from c2c_jax.storage import files, outputs
from c2c_jax.tagger.text_input import is_file_name, read_texts

if TYPE_CHECKING:
    from c2c_jax.tagger.tagger import Tagger


def tag_file(
    tagger: "Tagger",
    input_path: formats.PathLike,
    output_path: formats.PathLike,
    *,
    input_format: str | None = None,
    format: str | None = None,
    force: bool = False,
    inputs: Iterable[formats.PathLike] = (),
    progress: bool = False,
) -> int:
    """Writes a prediction for each text of `input_path`, and returns their number.

    Args:
        tagger: The model.
        input_path: Plain lines or a corpus, or `-` for standard input.
        output_path: A file or directory, or `-` for standard output.
        input_format: `text`, a corpus format, or None to detect it.
        format: By default, the one that the suffix names, or else JSONL. Only JSONL is streamed.
        force: Whether to replace a file that is not an unedited earlier output.
        inputs: Other files that the output must not replace, such as the tagger's.
        progress: Whether to show a counter on standard error.
    """
    if is_file_name(input_path):
        inputs = [input_path, *inputs]
    suffix = files.as_path(output_path).suffix.lower()
    is_jsonl = format == "jsonl" or (not format and suffix in ("", ".jsonl", ".ndjson", ".txt"))
    if output_path != formats.STANDARD_OUTPUT and not files.as_path(output_path).is_dir():
        outputs.check_output(output_path, inputs=inputs, force=force)
    text_count = 0

    def generate_lines() -> Iterator[bytes]:
        nonlocal text_count
        predictions = tagger.predict(read_texts(input_path, input_format))
        for prediction in tqdm(predictions, "Tagging", unit=" texts", disable=not progress):
            text_count += 1
            yield f"{json.dumps(prediction.to_json(), ensure_ascii=False)}\n".encode()

    if not is_jsonl:
        # Reading the records back gives each row its raw text, so the spacing is kept.
        with tempfile.TemporaryDirectory() as directory:
            records = Path(directory, "predictions.jsonl")
            records.write_bytes(b"".join(generate_lines()))
            corpus = formats.read(records)
            return formats.write(corpus, output_path, format, force=force, inputs=inputs)
    if output_path == formats.STANDARD_OUTPUT:
        for line in generate_lines():
            files.write_standard_output(line)
    else:
        outputs.write_output(output_path, generate_lines(), inputs=inputs, force=force)
    return text_count
