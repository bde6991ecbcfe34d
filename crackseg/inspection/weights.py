"""Whether a model has the shipped weights, whose terms a report must state."""

from safetensors import safe_open

from crackseg.inference.model_info import ModelInfo
from crackseg.inference.predictor import DEFAULT_WEIGHTS_PATH, Model


def has_shipped_weights(model: Model) -> bool:
    """Also true of their copies, exports and fine-tuned models, by the training record."""
    with safe_open(DEFAULT_WEIGHTS_PATH, "np") as file:
        shipped = ModelInfo.from_metadata(file.metadata(), DEFAULT_WEIGHTS_PATH)
    training = model.info.provenance.get("training") or {}
    return bool(
        training == shipped.provenance["training"] or training.get("start_from") == "hairline"
    )
