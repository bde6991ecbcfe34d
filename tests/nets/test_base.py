import copy
import pickle

import pytest
from jsonargparse import ArgumentParser
from torch import nn

from crackseg import nets
from crackseg.nets.class_paths import normalize_class_path

VIT_ARGS = {"encoder_name": "vit_tiny_patch16_224", "image_size": 32}


def test_init_args_names_positional_arguments_and_flattens_kwargs():
    assert nets.UNet(2, "se", crop_size=32).init_args == {
        "width": 2,
        "attention": "se",
        "crop_size": 32,
    }
    assert nets.SETRPUP(4, **VIT_ARGS).init_args == {"width": 4, **VIT_ARGS}


def test_init_args_survive_copy_and_pickle():
    net = nets.SEADUNet(2)
    for duplicate in (copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        assert duplicate.init_args == {"width": 2}


@pytest.mark.parametrize("name", ["crackseg.nets.sead.SEADUNet", "crackseg.nets.SEADUNet"])
def test_parsed_class_path_normalizes_to_the_defining_module(name):
    parser = ArgumentParser()
    parser.add_argument("--net", type=nn.Module)
    config = parser.parse_args([f"--net={name}", "--net.width=2"])
    assert normalize_class_path(config.net.class_path) == "crackseg.nets.sead.SEADUNet"
    assert parser.instantiate(config).net.init_args["width"] == 2


@pytest.mark.parametrize("class_path", ["my_nets.SEADUNet", "crackseg.nets.Unknown", "UNet"])
def test_other_class_paths_are_unchanged(class_path):
    assert normalize_class_path(class_path) == class_path
