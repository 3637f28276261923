"""The overwrite guard for every user-facing output. docs/outputs.md states the rules.

An earlier output is recognized by its receipt, a hash of its path and content. A local file's
receipt is the name of an empty file in the user's state directory, and a Cloud Storage object
has its receipt in its metadata.
"""

import hashlib
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from c2c_jax.errors import InputError
from c2c_jax.storage import files
from c2c_jax.storage.permissions import get_permission_mask

PathLike = str | os.PathLike[str]

_FORCE_HINT = "choose another path, or use --force"


def check_output(
    path: PathLike,
    *,
    inputs: Iterable[PathLike] = (),
    force: bool = False,
    file_names: Collection[str] | None = None,
) -> None:
    """Raises the `InputError` that `write_output` would, before the content has been computed.

    Args:
        path: The output, local or `gs://`.
        inputs: The files and directories that this run reads.
        force: Whether to replace files that are not unedited earlier outputs.
        file_names: For a directory output, the relative names of its files.
    """
    target = _parse_target(path)
    planned = {target: None} if file_names is None else {target / n: None for n in file_names}
    with files.translate_errors(target):
        _check_replaceable(target, planned, list(map(files.as_path, inputs)), force)
    files.check_writable(target)


def write_output(
    path: PathLike,
    content: files.Content | Iterator[bytes],
    *,
    inputs: Iterable[PathLike] = (),
    force: bool = False,
) -> None:
    """Writes a file or a directory atomically, unless that would destroy the user's data.

    Args:
        path: The output, local or `gs://`.
        content: A file's content, or a mapping from relative names to contents. An iterator
            of chunks is spooled to a temporary file, so it need not fit in memory.
        inputs: The files and directories that this run reads. The output is no more readable
            than they are.
        force: Whether to replace files that are not unedited earlier outputs.
    """
    target, input_paths = _parse_target(path), list(map(files.as_path, inputs))
    with files.translate_errors(target), ExitStack() as stack:
        if isinstance(content, Iterator):
            spool = stack.enter_context(tempfile.TemporaryFile())
            spool.writelines(content)
            content = spool
        streams = files.open_content(target, content)
        receipts = {file: _compute_receipt(file, stream) for file, stream in streams.items()}
        old_receipts = _check_replaceable(target, receipts, input_paths, force)
        if files.is_gcs_path(target):
            target.write_files(files.open_content(target, content), receipts)
            return
        files.check_writable(target)
        # The old and new receipts both exist during the write, so a kill cannot lose either.
        with suppress(OSError):
            _get_receipt_directory().mkdir(0o700, parents=True, exist_ok=True)
            for receipt in receipts.values():
                (_get_receipt_directory() / receipt).touch()
        files.write_atomically(target, content, get_permission_mask(input_paths, target))
        with suppress(OSError):
            for receipt in old_receipts.difference(receipts.values()):
                (_get_receipt_directory() / receipt).unlink(missing_ok=True)


def _parse_target(path: PathLike) -> Path:
    target = files.as_path(path)
    # `missing/../file` does not exist, yet writing it would replace `file`.
    with files.translate_errors(target):
        return target.resolve() if ".." in target.parts and not target.exists() else target


def _check_replaceable(
    target: Path, planned: Mapping[Path, str | None], inputs: list[Path], force: bool
) -> set[str]:
    """Checks each file that the write would replace or delete, and returns their receipts.

    `planned` has the receipt of each file to be written, or None if its content is not known yet.
    """
    if not target.exists():
        return set()
    if target in planned:
        names: Iterable[str] = ["."]
    elif target.is_dir():
        names = (name for name in files.list_files(target) if name != files.INCOMPLETE_MARKER)
    else:
        raise InputError("is a file, but the output is a directory", target)
    receipts = set()
    for name in names:
        file = target / name
        if "" in name.split("/"):  # No path can name an object with a doubled slash.
            raise _make_other_files_error(name, target)
        is_input = any(files.paths_overlap(file, input_path) for input_path in inputs)
        if is_input and not force:
            raise InputError(f"the output would replace the input; {_FORCE_HINT}", file)
        receipt = None
        if file.is_file():
            with file.open("rb") as stream:
                receipts.add(receipt := _compute_receipt(file, stream))
        is_earlier_output = receipt and not is_input and _has_receipt(file, receipt)
        if file not in planned:
            # Not even `force` deletes these, or `-o . --force` would empty a project.
            if not is_earlier_output:
                raise _make_other_files_error(name, target)
        elif receipt is None:
            raise InputError("exists and is not a regular file; choose another path", file)
        elif not (force or is_earlier_output or receipt == planned[file]) and file.stat().st_size:
            raise InputError(f"exists and is not an unedited output of c2c; {_FORCE_HINT}", file)
    return receipts


def _make_other_files_error(name: str, target: Path) -> InputError:
    return InputError(f"the directory contains other files, such as {name}; name a new one", target)


def _compute_receipt(file: Path, stream: BinaryIO) -> str:
    digest = hashlib.sha256(os.fsencode(file.resolve()) + b"\0")
    while chunk := stream.read(2**20):
        digest.update(chunk)
    return digest.hexdigest()


def _has_receipt(file: Path, receipt: str) -> bool:
    if files.is_gcs_path(file):
        return file.read_label()[0] == receipt
    return os.access(_get_receipt_directory() / receipt, os.F_OK)


def _get_receipt_directory() -> Path:
    state_directory = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser()
    return state_directory / "c2c-jax" / "outputs"
