"""`lightning fit`: validate the config, train or resume, test, and write the run directory."""

import logging
import math
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

from lightning import Trainer
from lightning.pytorch.callbacks import StochasticWeightAveraging, WeightAveraging
from lightning.pytorch.loggers import WandbLogger

from crackseg.errors import Interrupted, require
from crackseg.inference.model_file import save_model
from crackseg.inference.model_info import ModelInfo
from crackseg.io.files import compute_sha256, write_json
from crackseg.nets.protocols import get_image_size
from crackseg.runs.directory import NEW_DIRECTORY_HINT, read_json
from crackseg.training.callbacks.checkpoints import RunCheckpoint
from crackseg.training.callbacks.metric_history import MetricHistory, is_validated
from crackseg.training.callbacks.prediction_visualizer import PredictionVisualizer
from crackseg.training.checkpoint_file import read_checkpoint
from crackseg.training.data_record import record_data, require_recorded_data
from crackseg.training.evaluation import Evaluation, evaluate_run
from crackseg.training.experiment import Experiment
from crackseg.training.loggers import WandbRunLogger, finish_wandb_on_exit
from crackseg.training.results import build_provenance, build_run_record, save_image_counts
from crackseg.training.trainers import translate_config_errors

logger = logging.getLogger(__name__)


def fit_and_test(experiment: Experiment, ckpt_path: Path | None = None) -> Evaluation:
    """Train or resume an experiment, test the selected weights, and write its run directory.

    A finished run is left unchanged. With `trainer.fast_dev_run` nothing is written. Under DDP,
    every rank but 0 exits in this call.

    Args:
        experiment: The experiment to run.
        ckpt_path: A Lightning checkpoint to resume from. By default the run's own latest.

    Returns:
        The scores on the test split.
    """
    return _run_job(_FitJob(experiment, ckpt_path, runs_test=True))


def fit_and_validate(experiment: Experiment, ckpt_path: Path | None = None) -> Evaluation:
    """Like `fit_and_test`, but the test split is neither loaded nor scored, as a sweep requires.

    The run gets a model file, but no results.json. `fit_and_test` then only adds the test.

    Returns:
        The scores of the selected weights on the validation split.
    """
    run = experiment.run_directory
    if run.results.exists() and not experiment.config.trainer.fast_dev_run:
        run.validate_config(experiment.resolved, experiment.fill_defaults)
        return evaluate_run(experiment, "validate")
    return _run_job(_FitJob(experiment, ckpt_path, runs_test=False))


def _run_job(job: _FitJob) -> Evaluation:
    experiment, run = job.experiment, job.run
    if not job.trainer.is_global_zero:
        if job.is_dry_run or not run.results.exists():
            with suppress(Interrupted):  # a launcher would kill rank 0 while it saves
                experiment.load_data("fit")
                job.train_and_score()
        raise SystemExit
    if job.is_dry_run:
        job.load_inputs()
        job.train_and_score()
        return Evaluation(experiment.model.scores, experiment.datamodule.title, None)

    run.validate_config(experiment.resolved, experiment.fill_defaults)
    if run.results.exists():
        # The config comparison ignores data.root, so that a dataset can move.
        if experiment.resolved["data"]["init_args"].get("root"):
            experiment.load_data("fit")
            require_recorded_data(run, experiment.datamodule)
        logger.info("%s is already finished, and is unchanged. %s", run.path, NEW_DIRECTORY_HINT)
    else:
        try:
            job.load_inputs()
            job.run_and_record()
        except Interrupted as interruption:
            interruption.add_note("The same command resumes the run.")
            raise
    if not job.runs_test:
        return Evaluation(experiment.model.scores, experiment.datamodule.title, run)
    results = read_json(run.results)
    return Evaluation(results["scores"], results["protocol"]["data"], run)


class _FitJob:
    """The Trainer, callbacks and logger of one fit. Without `runs_test` it ends in a validation."""

    def __init__(self, experiment: Experiment, ckpt_path: Path | None, runs_test: bool) -> None:
        self.experiment, self.run, self.runs_test = experiment, experiment.run_directory, runs_test
        self.model, self.data = experiment.model, experiment.datamodule
        self.data.fit_splits = ("train", "val", "test") if runs_test else ("train", "val")
        self.is_dry_run = bool(experiment.config.trainer.fast_dev_run)
        self.history, self.visualizer = MetricHistory(self.run), PredictionVisualizer()
        callbacks = self.history, RunCheckpoint(self.run, self.history), self.visualizer
        self.trainer = experiment.create_trainer(*(() if self.is_dry_run else callbacks))
        # SWA produces its weights only at the end of training.
        self.history.keeps_last = self.model.keep == "last" or self._has_callback(
            StochasticWeightAveraging
        )
        self.wandb = WandbRunLogger(experiment.wandb, self.run)
        self.has_own_wandb = any(isinstance(item, WandbLogger) for item in self.trainer.loggers)
        self.trainer.loggers = [*self.trainer.loggers, self.wandb]
        _validate_limits(self.trainer)
        self.data.require_divisible_batch(self.trainer.world_size)  # before DDP starts
        self.resume_path = self._select_checkpoint(ckpt_path)

    def _has_callback(self, *callback_types: type) -> bool:
        return any(isinstance(item, callback_types) for item in self.trainer.callbacks)  # type: ignore[attr-defined]

    def _select_checkpoint(self, ckpt_path: Path | None) -> Path | None:
        last = (
            self.run.last_checkpoint
            if self.run.last_checkpoint.exists() and not self.is_dry_run
            else None
        )
        require(
            not ckpt_path or ckpt_path.is_file(),
            f"--ckpt_path={ckpt_path} is not a file. Omit it to resume from the run's latest.",
        )
        if not ckpt_path or ckpt_path.resolve().is_relative_to(self.run.path.resolve()):
            return ckpt_path or last
        self.model.start_sha256 = compute_sha256(ckpt_path)
        require(
            not last or read_checkpoint(last).get("start_sha256") == self.model.start_sha256,
            f"{self.run.path} holds a run that did not start from --ckpt_path={ckpt_path}. "
            f"{NEW_DIRECTORY_HINT}",
        )
        return last or ckpt_path

    def load_inputs(self) -> None:
        """Load the data, the teacher and the weights, so that bad input leaves no run directory."""
        model, data, trainer = self.model, self.data, self.trainer
        teacher = getattr(model, "teacher_net", None)
        for name, net in (("model.net", model.net), ("model.teacher", teacher)):
            image_size = (net is not None and get_image_size(net)) or data.crop_size
            require(
                data.crop_size <= image_size,
                f"data.crop_size={data.crop_size} exceeds image_size={image_size} of {name}.",
            )
        require(
            teacher is not None or not data.needs_teacher,
            "A source with labels=unlabelled needs model.teacher. Set it, or use data.exclude.",
        )
        self.experiment.load_data("fit")
        split = "test" if self.runs_test else "val"
        require(bool(data.splits[split]), "--skip_test needs data.val_fraction > 0. Raise it.")
        batch_count = len(data.splits[split]) / data.evaluation_batch_size / trainer.world_size
        limit = getattr(trainer, f"limit_{split}_batches")
        require(
            math.ceil(batch_count) * limit >= 1,
            f"trainer.limit_{split}_batches={limit} leaves no {split} image.",
        )
        if self.resume_path:
            require(
                "optimizer_states" in read_checkpoint(self.resume_path),
                f"{self.resume_path} has no optimizer state. Pass it as --model.start_from.",
            )
            model.load_weights(self.resume_path)
        model.load_initial_weights()

    @translate_config_errors()
    def train_and_score(self) -> None:
        model, data, trainer, history = self.model, self.data, self.trainer, self.history
        trainer.fit(model, data, ckpt_path=self.resume_path, weights_only=True)
        trainer.optimizers = []  # frees state of twice the size of the net
        if not self.is_dry_run:
            require(
                bool(history.candidates),
                "There are no steps left to train. Raise trainer.max_epochs or trainer.max_steps, "
                "or score the checkpoint with `lightning test --ckpt_path`.",
            )
            model.load_weights(self.run.best_checkpoint)
            is_averaged = self._has_callback(StochasticWeightAveraging, WeightAveraging)
            # WeightAveraging would swap its latest average in for a validation.
            trainer.callbacks = [c for c in trainer.callbacks if not isinstance(c, WeightAveraging)]  # type: ignore[attr-defined]
            if is_averaged and history.keeps_last and is_validated(history.best):
                # The average may have been updated after the last validation.
                trainer.validate(model, data, verbose=False)
                history.best.update(history.validation)
        (trainer.test if self.runs_test else trainer.validate)(model, data, verbose=False)

    def run_and_record(self) -> None:
        experiment, run, model, data = self.experiment, self.run, self.model, self.data
        checkpoint = read_checkpoint(self.resume_path) if self.resume_path else {}
        with ExitStack() as stack:
            stack.enter_context(
                run.acquire_lock(
                    experiment.resolved, experiment.fill_defaults, data.get_split_names()
                )
            )
            record_data(run, data)
            self._log_summary()
            if self.resume_path:
                logger.info("Resuming from step %d.", checkpoint["global_step"])
                # Continuing another run includes its best epoch so far.
                best = self.resume_path.with_name(run.best_checkpoint.name)
                if (
                    self.resume_path.name == run.last_checkpoint.name
                    and best.exists()
                    and not run.best_checkpoint.exists()
                ):
                    shutil.copyfile(best, run.best_checkpoint)
            rows = checkpoint.get("callbacks", {}).get(self.history.state_key, {}).get("rows", [])
            del checkpoint  # unmaps a file that is about to be replaced
            stack.enter_context(
                finish_wandb_on_exit()
                if self.has_own_wandb
                else self.wandb.start(experiment.resolved, data.is_public, rows)
            )
            self.train_and_score()
            self.history.write_csv()
            provenance = build_provenance(experiment, self.trainer, self.history)
            info = ModelInfo(model.net_config, model.metric.threshold, provenance)
            save_model(run.model, model.net, info)
            if self.runs_test:
                self._record_test()  # before wandb waits for its uploads

    def _record_test(self) -> None:
        results = build_run_record(self.experiment, self.trainer, self.history)
        save_image_counts(self.experiment, self.run)
        self.visualizer.save(self.run, f"{results['experiment']}: test images ({self.data.title})")
        self.wandb.log_test_details(self.model.scores, self.visualizer.examples)
        write_json(self.run.results, results)

    def _log_summary(self) -> None:
        model, data, trainer = self.model, self.data, self.trainer
        parameter_count = sum(parameter.numel() for parameter in model.net.parameters())
        origin = ", pretrained" if model.pretrained else ", from scratch" * model.can_be_pretrained
        origin = f", starting from {model.start_from}" if model.start_from else origin
        devices = f"{trainer.world_size} x " * (trainer.world_size > 1)
        sizes = ", ".join(f"{len(samples)} {split}" for split, samples in data.splits.items())
        crops = f"; {len(data.training_samples):,} training crops" if data.five_crops else ""
        logger.info(
            f"Run:   {self.run.path} ({self.experiment.resolved['budget']} budget)\n"
            f"Net:   {type(model.net).__name__}, {parameter_count / 1e6:.2f} M parameters{origin}, "
            f"on {devices}{trainer.strategy.root_device.type} in precision {trainer.precision}\n"
            f"Data:  {data.title} ({sizes}{crops})"
        )


def _validate_limits(trainer: Trainer) -> None:
    limits = [limit for limit in (trainer.max_epochs, trainer.max_steps) if limit not in (None, -1)]
    require(
        bool(limits) and all(limits),
        "Expected trainer.max_epochs > 0 or trainer.max_steps > 0, "
        f"got {trainer.max_epochs} and {trainer.max_steps}.",
    )
    require(
        bool(trainer.limit_train_batches),
        f"Expected trainer.limit_train_batches > 0, got {trainer.limit_train_batches}.",
    )
