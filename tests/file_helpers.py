"""Writing and reading test files in the current directory."""

from pathlib import Path


def write_files(files):
    """Returns the first file, or its top directory."""
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return next(iter(files)).split("/")[0]


def read_files(directory="."):
    files = (path for path in Path(directory).rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes().decode() for path in files}
