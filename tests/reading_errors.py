"""The error that reading an input reports, whether it skips a row or rejects the file."""

from c2c_jax import InputError, read


def get_first_error(path):
    try:
        return str(read(path).document.invalid_rows[0].to_error())
    except InputError as error:
        return str(error)
