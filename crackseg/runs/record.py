"""The schema of results.json. A record is plain JSON data, and holds no paths."""

from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict, cast

from pydantic import TypeAdapter, ValidationError

from crackseg.errors import InputError, describe_validation_error, require_known_format
from crackseg.runs.directory import FORMAT_VERSION, read_json
from crackseg.runs.settings import Settings


class ClassSpec(TypedDict):
    class_path: str
    init_args: NotRequired[dict[str, Any]]


class TeacherRecord(TypedDict):
    sha256: str
    weight: float


class FoldRecord(TypedDict):
    folds: int
    fold: int  # the index of the held-out fold
    split: Literal["val", "test"]  # the split that this fold is


class TrainingRecord(TypedDict):
    """The recipe, as it was executed. Model files carry it as provenance."""

    data: str
    public: bool
    images: dict[str, int]  # by split
    split_seed: int
    five_crops: dict[str, Any] | None
    epochs: int
    steps: int
    batch_size: int  # per optimizer step, over all devices
    crop_size: int
    augmentation: dict[str, Any]
    loss: ClassSpec
    learning_rate: float
    schedule: ClassSpec
    weight_decay: float
    pretrained_rate: float
    checkpoint: str  # the rule that selected the tested weights
    k_fold: NotRequired[FoldRecord]
    start_from: NotRequired[str]
    teacher: NotRequired[TeacherRecord]
    sources: NotRequired[dict[str, Any]]
    wide_gap_fraction: NotRequired[float]


class ProtocolRecord(TypedDict):
    """The test set, and how it was scored."""

    data: str
    public: bool
    brightness: float
    scored: str
    five_crops: dict[str, Any] | None
    pyramid: NotRequired[bool]
    test_flips: NotRequired[bool]
    test_scales: NotRequired[list[float]]


class EvaluationRecord(TypedDict):
    """The fields that `lightning test --save` replaces."""

    protocol: ProtocolRecord
    seconds_per_image: float
    hardware: dict[str, Any]
    scores: dict[str, Any]  # docs/scores.md defines them


class RunRecord(EvaluationRecord):
    format_version: int
    experiment: str
    budget: str
    seed: int
    net: ClassSpec
    pretrained: bool | None  # None if the net has no pretrained weights or `start_from` is set
    parameters: int
    training: TrainingRecord
    # Every other non-default setting that can change the result, and digests of the inputs.
    # Release 0.1.0 did not write it.
    settings: NotRequired[Settings]
    checkpoint_epoch: int
    training_seconds: float
    compiled: NotRequired[bool]
    versions: dict[str, str]
    validation: dict[str, float] | None  # the scores of the selected epoch


_VALIDATOR = TypeAdapter(RunRecord)


def read_record(path: Path) -> RunRecord:
    """Read a results.json, and raise InputError unless it matches the schema."""
    content = read_json(path)
    if isinstance(content, dict) and isinstance(version := content.get("format_version"), int):
        require_known_format(version, FORMAT_VERSION, path)
    try:
        _VALIDATOR.validate_python(content, strict=True)
    except ValidationError as error:
        raise InputError(
            f"{path} is not a valid record ({describe_validation_error(error)}). "
            "Restore it, or move the run away."
        ) from error
    return cast(RunRecord, content)
