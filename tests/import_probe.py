"""Run as a script: imports every module of the package, and fails if that affects the process."""

import importlib
import logging
import os
import signal
import sys
import tempfile
import warnings
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
from PIL import Image

IMPORT_TIME_OPT_OUTS = {
    "albumentations": "NO_ALBUMENTATIONS_UPDATE",
    "huggingface_hub.constants": "HF_HUB_DISABLE_TELEMETRY",
    "onnxruntime": "ORT_DISABLE_TELEMETRY",
}
imported_libraries = set()


def require_opt_out(event, arguments):
    """An audit hook. It aborts an import before the library can send anything."""
    if event == "import" and (variable := IMPORT_TIME_OPT_OUTS.get(arguments[0])):
        if variable not in os.environ:
            sys.exit(f"{arguments[0]} is imported without {variable}")
        imported_libraries.add(arguments[0])


def list_loggers():
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return [logger for logger in loggers if isinstance(logger, logging.Logger)]


def get_library_settings():
    return {
        "Pillow": (Image.MAX_IMAGE_PIXELS, sorted(Image.OPEN)),
        "OpenCV threads": cv2.getNumThreads(),
        "signal handlers": [signal.getsignal(signum) for signum in signal.valid_signals()],
    }


def import_package_and_segment(module_names):
    for name in module_names:
        importlib.import_module(name)
    pixels = np.zeros((32, 32, 3), np.uint8)
    with tempfile.TemporaryDirectory() as directory:
        Image.fromarray(pixels).save(f"{directory}/a.jpg")
        Image.fromarray(pixels).save(f"{directory}/b.tif")
        pillow_heif.from_bytes("RGB", (32, 32), pixels.tobytes()).save(f"{directory}/c.heic")
        segment_images = importlib.import_module("crackseg.inference").segment_images
        assert len(segment_images(directory, Path(directory, "out")).crack_fractions) == 3


def main(module_names):
    for variable in IMPORT_TIME_OPT_OUTS.values():
        os.environ.pop(variable, None)
    sys.addaudithook(require_opt_out)
    Image.init()
    expected_settings = get_library_settings()
    import_package_and_segment(module_names)
    assert imported_libraries == IMPORT_TIME_OPT_OUTS.keys(), imported_libraries
    assert get_library_settings() == expected_settings, get_library_settings()

    # Dependencies such as torch configure these when first imported. Reset them, and import the
    # package again, to isolate its own changes.
    os.environ.clear()
    warnings.resetwarnings()
    for logger in list_loggers():
        logger.setLevel(logging.NOTSET)
        logger.handlers.clear()
    for name in [name for name in sys.modules if name.partition(".")[0] == "crackseg"]:
        del sys.modules[name]
    import_package_and_segment(module_names)
    loggers = [logger for logger in list_loggers() if logger.level or logger.handlers]
    changes = [*os.environ, *warnings.filters, *loggers]
    assert not changes, changes


if __name__ == "__main__":
    main(sys.argv[1:])
