import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import distance_transform_edt
from scipy.spatial.distance import cdist
from scipy.special import expit, logit
from skimage.morphology import thin
from sklearn import metrics

from crackseg.data.datamodules.generated import generate_sample
from crackseg.errors import InputError
from crackseg.metrics import CrackScores
from crackseg.metrics.scores import SUMMARY_METRICS


def score_pairs(pairs, **options):
    metric = CrackScores(**options)
    for probabilities, label in pairs:
        metric.update(torch.tensor(probabilities.copy()), torch.tensor(label.copy()))
    return metric.compute()


def generate_pairs(seed, image_count=3):
    rng = np.random.default_rng(seed)
    pairs = []
    for _ in range(image_count):
        label = rng.random(rng.integers(8, 20, 2)) < 0.15
        label[0, 0] = True
        values = np.clip(rng.normal(50 + 110 * label, 45), 0, 255).round()
        values[-1, -1] = 255
        pairs.append((values / 255, label))
    return pairs


def compute_best_f1(label, probabilities):
    precision, recall, thresholds = metrics.precision_recall_curve(label, probabilities)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    return f1[:-1][thresholds > 0].max()


@pytest.mark.parametrize("seed", range(4))
def test_scores_agree_with_scikit_learn_and_scipy(seed):
    pairs = generate_pairs(seed)
    probabilities, targets = (np.concatenate([pair[i].ravel() for pair in pairs]) for i in (0, 1))
    predictions = probabilities >= 0.5

    def average_over_images(score_function):
        return np.mean([score_function(label.ravel(), p.ravel() >= 0.5) for p, label in pairs])

    near_label = np.concatenate([distance_transform_edt(~m)[p >= 0.5] <= 2 for p, m in pairs])
    near_prediction = np.concatenate([distance_transform_edt(p < 0.5)[m] <= 2 for p, m in pairs])
    expected = {
        "precision": metrics.precision_score(targets, predictions),
        "recall": metrics.recall_score(targets, predictions),
        "f1": metrics.f1_score(targets, predictions),
        "iou": metrics.jaccard_score(targets, predictions),
        "miou": metrics.jaccard_score(targets, predictions, average="macro"),
        "precision_per_image": average_over_images(metrics.precision_score),
        "recall_per_image": average_over_images(metrics.recall_score),
        "f1_per_image": average_over_images(metrics.f1_score),
        "f1_tolerant": 2 / (1 / near_label.mean() + 1 / near_prediction.mean()),
        "ods": compute_best_f1(targets, probabilities),
        "ois": np.mean([compute_best_f1(label.ravel(), p.ravel()) for p, label in pairs]),
    }
    scores = score_pairs(pairs)
    assert {key: scores[key] for key in expected} == pytest.approx(expected)
    curve = scores["pr_curve"]
    for index in range(0, len(curve["threshold"]), 50):
        prediction = probabilities >= curve["threshold"][index]
        assert [curve["precision"][index], curve["recall"][index]] == pytest.approx(
            [
                metrics.precision_score(targets, prediction),
                metrics.recall_score(targets, prediction),
            ],
            abs=1e-6,
        )


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (-12, 3), (-40, 10), (-200, 50), (25, 6)])
def test_ods_and_ois_find_the_best_logit_threshold(offset, scale):
    rng = np.random.default_rng(0)
    labels = rng.random((2, 100, 100)) < 0.1
    logits = (offset + scale * rng.normal(3 * labels - 2)).astype(np.float32)
    metric = CrackScores(threshold=0.3)
    metric.update(torch.tensor(logits), torch.tensor(labels), from_logits=True)
    scores = metric.compute()

    ranks = logits.ravel().argsort().argsort().reshape(2, -1) + 1
    labels, logits = labels.reshape(2, -1), logits.ravel()
    assert scores["ods"] == pytest.approx(compute_best_f1(labels.ravel(), ranks.ravel()), abs=0.005)
    assert scores["ois"] == pytest.approx(
        np.mean([*map(compute_best_f1, labels, ranks, strict=True)]), abs=0.01
    )
    assert scores["ods_threshold"] == pytest.approx(expit(scores["ods_logit"]), rel=1e-9, abs=0)
    for key, min_logit in (("ods", scores["ods_logit"]), ("f1", logit(0.3))):
        assert scores[key] == pytest.approx(metrics.f1_score(labels.ravel(), logits >= min_logit))


def test_ods_threshold_of_a_binary_mask_is_one_half():
    assert score_pairs([(np.eye(4), np.eye(4) > 0)])["ods_threshold"] == pytest.approx(0.5)


@pytest.mark.parametrize(("predicted", "labeled", "expected"), [(0, 0, 1), (1, 0, 0), (0, 1, 0)])
def test_empty_masks(predicted, labeled, expected):
    scores = score_pairs([(np.eye(4) * predicted, np.eye(4) * labeled > 0)])
    for key in SUMMARY_METRICS.keys() - {"miou"}:
        assert scores[key] == expected


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.integers(0, 3))
def test_order_and_orientation_do_not_matter(seed, rotation_count):
    pairs = generate_pairs(seed)
    rotated = [
        tuple(np.rot90(array.T, rotation_count) for array in pair) for pair in reversed(pairs)
    ]
    assert score_pairs(pairs[::-1]) == score_pairs(pairs)
    thinned = dict.fromkeys(("cl_dice", "cl_iou"))  # thinning has a preferred direction
    assert score_pairs(rotated) | thinned == score_pairs(pairs) | thinned


@settings(max_examples=12)
@given(st.integers(0, 10**6))
def test_tolerance_never_lowers_f1(seed):
    strict, lenient = (score_pairs(generate_pairs(seed), tolerance_px=px) for px in (0, 3))
    assert strict["f1_tolerant"] == pytest.approx(strict["f1"])
    assert lenient["f1_tolerant"] >= strict["f1"]


@pytest.mark.parametrize("value", [-0.1, 3.0, np.nan])
def test_logits_are_rejected_as_probabilities(value):
    with pytest.raises(InputError, match="sigmoid"):
        score_pairs([(np.full((2, 2), value), np.eye(2) > 0)])


@pytest.mark.parametrize("seed", range(3))
def test_centerline_scores_agree_with_scikit_image_and_brute_force(seed):
    pairs, totals = [], np.zeros(7)
    for index in range(3):
        label, spurious = (generate_sample(72, seed, index, n)[1][:, 7:] for n in range(2))
        prediction = np.roll(label, (index + 1, 2 * index), (0, 1)) | spurious
        prediction[:9], prediction[40:, :20] = False, True  # a gap, and a blob at the border
        pairs.append((prediction.astype(float), label))
        predicted, labeled = np.argwhere(thin(prediction)), np.argwhere(thin(label))
        is_near = cdist(predicted, labeled) <= 4
        totals[:3] += is_near.any(0).sum(), (~is_near.any(1)).sum(), (~is_near.any(0)).sum()
        totals[3:5] += len(predicted), len(labeled)
        totals[5:] += label[*predicted.T].sum(), prediction[*labeled.T].sum()
    scores = score_pairs(pairs)
    assert totals.all()
    assert scores["cl_iou"] == pytest.approx(totals[0] / totals[:3].sum())
    assert scores["cl_dice"] == pytest.approx(2 / (totals[3:5] / totals[5:]).sum())


@pytest.mark.parametrize(("offset", "expected"), [(4, 1), (5, 0)])
def test_centerline_iou_tolerates_four_pixels(offset, expected):
    label = np.zeros((20, 30), bool)
    label[5] = True
    assert score_pairs([(np.roll(label, offset, 0) * 1.0, label)])["cl_iou"] == expected
