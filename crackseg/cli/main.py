"""The `lightning` and `crackseg` program. A command is imported only when it is called."""

import logging
import math
import os
import pkgutil
import signal
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from crackseg import __version__
from crackseg.errors import (
    DUPLICATE_SIGNAL_SECONDS,
    STOP_SIGNALS,
    InputError,
    Interrupted,
    involves_user_code,
)
from crackseg.system import TELEMETRY_OPT_OUTS, count_usable_cores

COMMANDS = {
    "segment": "crackseg.cli.segment:segment",
    "export": "crackseg.cli.export:export",
    "measure": "crackseg.cli.measure:measure",
    "inspect": "crackseg.cli.inspect:inspect",
    "compare": "crackseg.cli.compare:compare",
    "marker": "crackseg.cli.marker:marker",
    "check": "crackseg.cli.check:check",
    "finetune": "crackseg.cli.finetune:finetune",
    "predict": "crackseg.cli.predict:predict",
    "fit": "crackseg.cli.fit:fit",
    "validate": "crackseg.cli.evaluate:validate",
    "test": "crackseg.cli.evaluate:test",
    "score": "crackseg.cli.score:score",
    "study": "crackseg.cli.study:study",
    "report": "crackseg.cli.report:report",
    "dashboard": "crackseg.cli.dashboard:dashboard",
}

HELP = """\
usage: crackseg COMMAND [OPTIONS]

Segment cracks in images, and train and score nets for it. `lightning` is the same program.

commands for images:
  segment    write a crack mask for each image
  inspect    find and measure cracks, and write a report
  compare    report which cracks have grown between two surveys
  marker     write a printable marker sheet, which gives images their scale
  measure    measure the cracks in one mask
  check      validate labeled images before training
  finetune   adapt the model to your own labeled images
  export     write a model as one ONNX file

commands for experiments:
  fit        train an experiment, test it, and write a run directory
  validate   score a finished run on its validation split
  test       score a finished run on its test split, or on another dataset's
  predict    segment images with a run's net
  score      score any tool's masks or probability maps against labels
  study      run every experiment behind some of the papers' tables
  report     build tables, curves and a web page from run directories
  dashboard  upload the studies' runs to wandb, and save a workspace there

examples:
  crackseg segment photos/ --out results/ --overlays
  lightning fit --config quickstart
  lightning fit --config sead_deepcrack --config cpu
  lightning test --config runs/cpu/sead_deepcrack/seed0/config.yaml --json
  crackseg score results/masks/ labels/
  crackseg study ablations --budget cpu

`crackseg COMMAND --help` lists a command's options, and --version prints the version.
"""


class _StopSignalHandler:
    """Raises `Interrupted`, except for the duplicate of a signal that a launcher forwards."""

    last_time = -math.inf

    def __call__(self, signum: int, frame: object) -> None:
        if time.monotonic() - self.last_time > DUPLICATE_SIGNAL_SECONDS:
            self.last_time = time.monotonic()
            raise Interrupted(signum)


class _StderrHandler(logging.Handler):
    """Writes plain messages to stderr, above any open progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(self.format(record), sys.stderr)


@contextmanager
def _log_to_stderr() -> Iterator[None]:
    """Show the package's log records of level INFO and above."""
    logger, handler = logging.getLogger("crackseg"), _StderrHandler()
    previous_level, previous_propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # a library may have added a handler to the root logger
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate


@_log_to_stderr()
def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit code."""
    command, *options = arguments or ["--help"]
    try:
        if command in ("-h", "--help"):
            print(HELP, end="")
        elif command == "--version":
            print(f"crackseg {__version__}")
        elif command in COMMANDS:
            pkgutil.resolve_name(COMMANDS[command])(options)
        else:
            raise InputError(f"Unknown command {command!r}. Choose from {', '.join(COMMANDS)}.")
    except BrokenPipeError:
        # The reader closed the pipe, as `head` does. The flush at exit would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, OSError) as error:
        if isinstance(error, OSError) and involves_user_code(error):
            raise
        print(f"error: {error}", *getattr(error, "__notes__", []), sep="\n", file=sys.stderr)
        return 1
    except Interrupted as interruption:
        print(interruption, *getattr(interruption, "__notes__", []), file=sys.stderr)
        return 128 + interruption.signum
    return 0


def _configure_process() -> None:
    """Make the process-wide settings that the package leaves to its host when it is imported."""
    handler = _StopSignalHandler()
    for signum in STOP_SIGNALS:
        signal.signal(signum, handler)
    for name, value in TELEMETRY_OPT_OUTS.items():
        os.environ.setdefault(name, value)
    # PyTorch and NumPy ignore CPU quotas, and OpenCV ignores OMP_NUM_THREADS.
    if (core_count := count_usable_cores()) != os.process_cpu_count():
        for name in ("OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
            os.environ.setdefault(name, str(core_count))
    # tifffile logs harmless metadata irregularities. Its decoding errors become InputError.
    logging.getLogger("tifffile").addHandler(logging.NullHandler())
    # Pillow warns only about images that are then refused for their size.
    warnings.filterwarnings("ignore", "Image size .* exceeds limit", module=r"PIL\.Image")


def main() -> NoReturn:
    _configure_process()
    sys.exit(run(sys.argv[1:]))
