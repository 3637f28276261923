import pytest

from c2c_jax.errors import InputError
from c2c_jax.storage.migrations import migrate

MIGRATIONS = (lambda old: {"b": old["a"] + 1}, lambda old: {"c": old["b"] * 10})


@pytest.mark.parametrize(("version", "document"), [(1, {"a": 1}), (2, {"b": 2}), (3, {"c": 20})])
def test_migrations_run_in_order_from_the_stored_version(version, document):
    assert migrate(document, version, MIGRATIONS, "file") == {"c": 20}


@pytest.mark.parametrize(
    ("version", "message"),
    [
        (4, "newest supported is 3; upgrade c2c-jax"),
        *((version, "must be a positive integer") for version in (0, "1", 1.0, True, None)),
        (1, "missing key 'a'"),
    ],
)
def test_invalid_documents_are_rejected(version, message):
    with pytest.raises(InputError, match=f"^file: .*{message}"):
        migrate({}, version, MIGRATIONS, "file")
