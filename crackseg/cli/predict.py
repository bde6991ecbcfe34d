"""`lightning predict`."""

from collections.abc import Sequence
from typing import Any

from crackseg.cli.arguments import add_image_arguments
from crackseg.cli.experiment_arguments import create_experiment_parser, load_experiment
from crackseg.cli.segment import run_segmentation
from crackseg.errors import require

EXAMPLES = """\
examples:
  lightning predict --config RUN/config.yaml images/ --out results/
  lightning predict --config RUN/config.yaml images/ --out results/ --model.threshold=0.4
"""


def _get_segment_options(config_name: str) -> dict[str, Any] | None:
    """Return the equivalent options of `segment`, if the config is a run's own with a bundled net.

    That avoids importing Lightning, which takes longer than segmenting a few images.
    """
    from crackseg.config.resolver import find_config, read_yaml
    from crackseg.inference.model_file import find_bundled_net, read_model
    from crackseg.inference.predictor import DEVICES
    from crackseg.runs.directory import FORMAT_VERSION, RunDirectory

    path = find_config(config_name)
    run = RunDirectory(path.parent)
    if path != run.config or not run.model.is_file():
        return None
    net = read_model(run.model)[1].net
    match read_yaml(path):
        case {
            "format_version": version,
            "model": {"init_args": {"net": configured_net, "threshold": float(threshold)}},
            "trainer": {"accelerator": device},
        } if version == FORMAT_VERSION and configured_net == net and device in DEVICES:
            if find_bundled_net(net["class_path"]):
                return {"model": run.model, "device": device, "threshold": threshold}
    return None


def predict(arguments: Sequence[str]) -> None:
    parser = create_experiment_parser(
        "predict",
        "Segment images with a run's net.",
        EXAMPLES,
        ckpt_help="use this checkpoint instead of the run's model",
    )
    add_image_arguments(parser)
    options, overrides = parser.parse_known_args(arguments)
    require(bool(options.config), "Pass the run: --config RUN/config.yaml.")
    is_plain = len(options.config) == 1 and not overrides and not options.ckpt_path
    if is_plain and (segment_options := _get_segment_options(options.config[0])):
        return run_segmentation(options, **segment_options)
    experiment = load_experiment(options.config, overrides)
    from crackseg.training import load_run_model

    run_segmentation(options, model=load_run_model(experiment, options.ckpt_path))
