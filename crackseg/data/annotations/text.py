"""Decoding of annotation text files."""

from pathlib import Path

from crackseg.errors import InputError


def read_text(path: Path, encoding: str | None) -> str:
    """Return the content of `path` without a byte order mark. `encoding=None` means UTF-8."""
    try:
        return path.read_text(encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeError as error:
        raise create_encoding_error(path, encoding) from error


def create_encoding_error(path: Path, encoding: str | None) -> InputError:
    return InputError(
        f"{path} is not {encoding or 'UTF-8'} text. Pass its encoding, such as --encoding=gbk, "
        "cp1252 or utf-16, or save it as UTF-8."
    )
