"""The error that users can fix themselves."""

from pathlib import Path


class InputError(ValueError):
    """Bad data, a bad setting or a missing model. The message is one line."""

    def __init__(self, cause: str, path: Path | str | None = None, line: int | None = None):
        place = "".join(f"{part}:" for part in (path, line) if part is not None)
        super().__init__(" ".join(f"{place} {cause}".splitlines()).strip())
