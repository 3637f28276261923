"""Upgrading stored documents from older format versions."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from c2c_jax.errors import InputError

Migration = Callable[[Any], Any]
"""Takes a document of one format version, and returns it in the next."""


def migrate(document: Any, version: Any, migrations: Sequence[Migration], path: Path | str) -> Any:
    """Returns `document` in the current format version, which is `len(migrations) + 1`.

    Args:
        document: The loaded data.
        version: The format version that it was stored with, not yet validated.
        migrations: In order: the first upgrades version 1 to 2, the second 2 to 3.
        path: The file to name in an `InputError`.
    """
    current_version = len(migrations) + 1
    if type(version) is not int or version < 1:
        raise InputError(f"format_version must be a positive integer, not {version!r:.40}", path)
    if version > current_version:
        cause = f"has format version {version}, but the newest supported is {current_version}"
        raise InputError(f"{cause}; upgrade c2c-jax", path)
    for migration in migrations[version - 1 :]:
        try:
            document = migration(document)
        except KeyError as error:
            raise InputError(f"missing key {error}", path) from None
        except (TypeError, AttributeError) as error:
            raise InputError(f"is not valid format version {version}: {error}", path) from None
    return document
