"""`crackseg finetune`: a run on the user's data, compared with the model that it started from."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch.distributed
from lightning import Trainer
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from torch import nn
from torch.utils.data import DataLoader

from crackseg.config.resolver import Config, find_config, read_yaml
from crackseg.data.annotations.options import AnnotationOptions
from crackseg.data.datamodules.base import FullImageDataset
from crackseg.data.samples import Sample
from crackseg.errors import require
from crackseg.inference.model_file import load_model
from crackseg.inference.predictor import DEFAULT_WEIGHTS_PATH, resolve_model_path
from crackseg.io.files import write_json
from crackseg.metrics.scores import Scores
from crackseg.nets.protocols import get_image_size
from crackseg.runs.directory import FORMAT_VERSION, RunDirectory, read_json
from crackseg.training.callbacks.progress_bar import ProgressReporter
from crackseg.training.callbacks.signals import StopOnSignal
from crackseg.training.data_record import select_unseen_test_samples
from crackseg.training.experiment import Experiment
from crackseg.training.fitting import fit_and_test
from crackseg.training.segmenter import Segmenter


@dataclass(frozen=True)
class FinetuneResult:
    """Multi-scale scores on the test images that neither model was trained or validated on.

    Attributes:
        run: The new run, which `Model` loads.
        before: The scores of the initial model. None with `from_imagenet`.
        after: The scores of the new model.
    """

    run: RunDirectory
    before: Scores | None
    after: Scores


def _create_model_config(model: Path | None, net_class: type[nn.Module] | None) -> Config:
    path = resolve_model_path(model or DEFAULT_WEIGHTS_PATH)
    require(
        path.suffix.lower() != ".onnx",
        f"{path} is an ONNX file. Pass its run directory or safetensors file as --model.",
    )
    net, info = load_model(path, net_class)
    # The path of the loaded class, so that the file cannot make the parser import another.
    class_path = f"{type(net).__module__}.{type(net).__qualname__}"
    arguments = {"net": {**info.net, "class_path": class_path}, "threshold": info.threshold}
    arguments["start_from"] = str(path.resolve()) if model else "hairline"
    crop_size = get_image_size(net) or info.net.get("init_args", {}).get("crop_size")
    return {
        "model": {"init_args": arguments},
        "data": {"init_args": {"crop_size": crop_size} if crop_size else {}},
    }


def _score_model(
    experiment: Experiment, path: Path, net_class: type[nn.Module] | None, samples: list[Sample]
) -> Scores:
    """Test a model file in this process, with the pyramid and the precision of `segment`."""
    if torch.distributed.is_initialized():  # the other ranks have exited
        torch.distributed.destroy_process_group()
    net, info = load_model(path, net_class)
    module = Segmenter(net, threshold=info.threshold, pyramid=True)
    trainer = Trainer(
        accelerator=experiment.config.trainer.accelerator,
        devices=1,
        plugins=LightningEnvironment(),
        callbacks=[ProgressReporter(), StopOnSignal()],
        logger=False,
        enable_progress_bar=False,
    )
    dataset = FullImageDataset([[sample] for sample in samples], brightness=1)
    trainer.test(module, DataLoader(dataset, batch_size=None), verbose=False)
    return module.scores


def _get_shipped_model_overrides(run: RunDirectory) -> Config:
    """Return the net settings for a new run, or those that `run` got from any release's weights."""
    stored = read_yaml(run.config)["model"]["init_args"] if run.config.is_file() else {}
    if stored.get("start_from") != "hairline":
        return read_yaml(find_config("base/finetune_suppression"))
    return {"model": {"init_args": {key: stored[key] for key in ("net", "threshold")}}}


def finetune(
    root: Path,
    run_dir: Path,
    model: Path | None = None,
    *,
    from_imagenet: bool = False,
    net_class: type[nn.Module] | None = None,
    reading: AnnotationOptions | None = None,
    overrides: Sequence[str] = (),
) -> FinetuneResult:
    """Fine-tune a model on labeled images, or resume doing so.

    Args:
        root: The dataset directory, in a layout that `crackseg check` accepts.
        run_dir: The output directory.
        model: The run directory or model file to start from. By default the shipped model.
        from_imagenet: Train Hairline from its ImageNet encoder, without the shipped weights.
        net_class: The class of the model's net, if it is not bundled.
        reading: Options for ambiguous labels.
        overrides: Options of `lightning fit`, such as `--trainer.max_steps=4000`.
    """
    require(not (model and from_imagenet), "Pass either model or from_imagenet, not both.")
    data = {"root": str(root.resolve()), "reading": asdict(reading or AnnotationOptions())}
    configs: list[str | Config] = (
        ["base/finetune_imagenet"]
        if from_imagenet
        else ["base/finetune", _create_model_config(model, net_class)]
    )
    if not model and not from_imagenet:
        configs.append(_get_shipped_model_overrides(RunDirectory(run_dir.expanduser())))
    configs.append({"data": {"init_args": data}, "run_dir": str(run_dir)})
    experiment = Experiment(configs, overrides)
    fit_and_test(experiment)  # refuses a run directory that records other data
    run, datamodule = experiment.run_directory, experiment.datamodule
    if from_imagenet:
        after = _score_model(experiment, run.model, None, datamodule.splits["test"])
        return FinetuneResult(run, None, after)
    # Without hashes, only file names would tie a stored comparison to this data.
    if run.comparison.exists() and run.hashes.exists():
        stored = read_json(run.comparison)
        return FinetuneResult(run, stored["before"], stored["after"])

    initial_path = resolve_model_path(model or DEFAULT_WEIGHTS_PATH)
    samples = select_unseen_test_samples(datamodule, RunDirectory(initial_path.parent))
    require(
        bool(samples),
        f"The model is in {run.path}, but cannot be compared: the run that it started from "
        "has seen all test images. Put new ones into a directory named test.",
    )
    before, after = (
        _score_model(experiment, path, net_class, samples) for path in (initial_path, run.model)
    )
    if not run.comparison.exists():
        write_json(
            run.comparison, {"format_version": FORMAT_VERSION, "before": before, "after": after}
        )
    return FinetuneResult(run, before, after)
