import yaml

from crackseg.runs.settings import flatten_config
from tests.helpers import run_cli
from tools.publishing.config_reference import CONFIG_REFERENCE_PATH, render_config_reference


def test_config_reference_is_current():
    assert CONFIG_REFERENCE_PATH.read_text("utf-8") == render_config_reference(), (
        "docs/configuration.md is out of date. Run `make results`."
    )


def test_config_reference_lists_every_option_that_the_parser_prints():
    config = yaml.safe_load(run_cli("fit", "--config=fusion_deepcrack", "--print_config").stdout)
    keys = flatten_config({section: config[section] for section in ("model", "data", "wandb")})
    names = {key.rpartition(".")[2] for key in keys} - {"class_path"}
    reference = render_config_reference()
    assert len(names) > 30
    assert [name for name in names if f"| `{name}` |" not in reference] == []
