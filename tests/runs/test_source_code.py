import importlib
import sys
from pathlib import Path

import pytest

from crackseg.runs.source_code import compute_source_digests

SOURCE = """
from torch import nn

from . import blocks
from .constants import WIDTH

DEPTH = 2

def create_head():
    return nn.Conv2d(WIDTH, 1, 1)

class Net(nn.Sequential):
    'A docstring.'
    def __init__(self):
        super().__init__(blocks.create_block(DEPTH), create_head())  # a comment

class Unused: ...
# file
def create_block(depth):
    return depth * 3
# file
WIDTH = 16
UNUSED = 5
"""


def compute_digests(source, directory):
    (package := Path(directory, "edited_package")).mkdir(parents=True)
    for name, text in zip(("net", "blocks", "constants"), source.split("# file"), strict=True):
        (package / f"{name}.py").write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(package.parent.resolve())
        importlib.import_module("edited_package.net")
        net, loss = {"class_path": "edited_package.net.Net"}, {"class_path": "torch.nn.MSELoss"}
        digests = compute_source_digests({"model": {"init_args": {"net": net, "loss": loss}}})
    for name in [name for name in sys.modules if name.startswith("edited_package")]:
        del sys.modules[name]
    return digests


@pytest.mark.parametrize(
    ("old", "new", "is_changed"),
    [
        ("(DEPTH), create_head()", "(DEPTH)", True),
        ("1, 1)", "1, 3)", True),
        ("DEPTH = 2", "DEPTH = 3", True),
        ("depth * 3", "depth * 4", True),
        ("WIDTH = 16", "WIDTH = 32", True),
        ("A docstring", "Another", False),
        ("  # a comment", "\n", False),
        ("import nn", "import nn, optim", False),
        ("Unused: ...", "Second(nn.Module): ...", False),
        ("UNUSED = 5", "", False),
    ],
)
def test_digest_depends_on_the_code_that_the_class_uses(old, new, is_changed):
    before, after = compute_digests(SOURCE, "a"), compute_digests(SOURCE.replace(old, new), "b")
    assert list(before) == ["source.edited_package.net.Net"]
    assert (before != after) == is_changed
