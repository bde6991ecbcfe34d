import sys

import pytest
from safetensors.torch import save_file

from crackseg.errors import InputError
from crackseg.inference.model_file import load_model, save_model
from crackseg.inference.model_info import ModelInfo
from crackseg.nets import UNet
from tests.helpers import CustomNet


@pytest.mark.parametrize(
    "class_path", ["this.Net", "crackseg.nets.sead.nn.Module", "crackseg.nets.fcn.FCNHead", "x"]
)
def test_stored_class_path_must_be_a_bundled_net(tmp_path, class_path):
    save_model(
        path := tmp_path / "model", CustomNet(), ModelInfo({"class_path": class_path}, 0.4, {})
    )
    with pytest.raises(InputError, match="net_class"):
        load_model(path)
    assert "this" not in sys.modules
    assert load_model(path, CustomNet)[1].threshold == 0.4


def test_foreign_and_newer_files_are_rejected(tmp_path):
    for metadata, message in (
        (None, "not a crackseg model"),
        ({"format_version": "99"}, "Upgrade"),
    ):
        save_file({}, tmp_path / "model", metadata)
        with pytest.raises(InputError, match=message):
            load_model(tmp_path / "model")


@pytest.mark.parametrize("class_path", ["crackseg.nets.UNet", "crackseg.nets.unet.UNet"])
def test_bundled_net_loads_only_with_matching_arguments(tmp_path, class_path):
    def save_and_load(**init_args):
        info = ModelInfo({"class_path": class_path, "init_args": init_args}, 0.5, {})
        save_model(tmp_path / "model", UNet(width=2), info)
        return load_model(tmp_path / "model")[0]

    assert isinstance(save_and_load(width=2), UNet)
    for init_args in ({"width": 4}, {"unknown": 1}):
        with pytest.raises(InputError, match="does not fit UNet"):
            save_and_load(**init_args)


def test_exception_in_a_user_defined_net_propagates(tmp_path):
    class FailingNet(CustomNet):
        def __init__(self):
            raise RuntimeError("raised by the user's class")

    save_model(tmp_path / "model", CustomNet(), ModelInfo({"class_path": "my.Net"}, 0.5, {}))
    with pytest.raises(RuntimeError, match="user's class"):
        load_model(tmp_path / "model", FailingNet)
