"""The expected exceptions, and helpers for their messages."""

import signal
import site
import sysconfig
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

# SLURM sends SIGUSR1 before a job's time limit. Windows does not define it.
STOP_SIGNALS = [
    signum for signum in signal.Signals if signum.name in ("SIGINT", "SIGTERM", "SIGUSR1")
]
# A launcher forwards the signal that its workers have just received from the terminal.
DUPLICATE_SIGNAL_SECONDS = 1


class InputError(Exception):
    """Invalid user input. The message names the rejected value and gives the remedy."""


class Interrupted(BaseException):
    """The process received the stop signal `signum`."""

    def __init__(self, signum: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(signum).name}.")
        self.signum = signum


def require(condition: bool, message: str) -> None:
    """Raise InputError with `message` unless `condition` holds."""
    if not condition:
        raise InputError(message)


def require_known_format(version: int, latest: int, source: object) -> None:
    """Raise InputError if the format `version` of `source` is newer than `latest`."""
    require(version <= latest, f"{source} was written by a newer crackseg. Upgrade to open it.")


def format_truncated_list(
    items: Sequence[object], separator: str = ", ", max_items: int = 5
) -> str:
    """Join the first items with `separator`, and append the count of the others."""
    rest = [f"and {len(items) - max_items} more"] if len(items) > max_items else []
    return separator.join([*map(str, items[:max_items]), *rest])


def format_count(count: int, noun: str) -> str:
    """Return "1 image" or "2 images", for a `noun` with a regular plural."""
    return f"{count} {noun}{'s' * (count != 1)}"


def describe_validation_error(error: ValidationError) -> str:
    problems = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
    return format_truncated_list(problems, "; ")


def is_user_file(path: Path) -> bool:
    """Return whether `path` is a file outside crackseg and the installed libraries."""
    roots = [str(Path(__file__).parent), sysconfig.get_path("stdlib"), site.getusersitepackages()]
    roots += [sysconfig.get_path("purelib"), *site.getsitepackages()]
    return path.is_file() and not any(map(path.is_relative_to, roots))


def involves_user_code(error: BaseException) -> bool:
    frames = traceback.extract_tb(error.__traceback__)
    return any(is_user_file(Path(frame.filename)) for frame in frames)
