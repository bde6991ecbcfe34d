"""A model's scores on the test splits of DeepCrack and Crack500, with `segment`'s defaults."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce

from crackseg import Model
from crackseg.data import Crack500, DeepCrack
from crackseg.metrics.counts import TOLERANCE_PX, Counts, count_logits
from crackseg.metrics.scores import compute_scores
from crackseg.system import count_usable_cores

METRICS = ("precision", "recall", "f1", "f1_tolerant")


def add_arguments(parser):
    parser.add_argument("--model", help="a run directory or model file (default: the shipped one)")


def _count_sample(model, sample):
    image, label = sample.load_arrays()
    return count_logits(model.segment(image).logits, label, model.threshold)


def score_samples(model, samples):
    """Return the image count and the pooled METRICS."""
    with ThreadPoolExecutor(count_usable_cores()) as pool:
        counts = reduce(Counts.merge, pool.map(partial(_count_sample, model), samples))
    scores = compute_scores(counts, model.threshold, TOLERANCE_PX)
    return {"images": len(samples)} | {key: round(scores[key], 4) for key in METRICS}


def run(options):
    model, rows = Model(options.model, "cpu", thread_count=count_usable_cores()), []
    for dataset in (DeepCrack(), Crack500()):
        dataset.prepare_data()
        rows.append(
            {"set": f"{dataset.title} test"} | score_samples(model, dataset.parts()["test"])
        )
    return {"accuracy": rows}
