import numpy as np
import pytest
import torch
from sklearn.ensemble import AdaBoostClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from crackseg.nets.feature_classifiers import FEATURE_COUNT, SVM, Boosting

KERNEL = Nystroem(gamma=1 / FEATURE_COUNT, n_components=40, random_state=0)


@pytest.mark.parametrize(
    ("net", "reference", "scale"),
    [
        (SVM(40), make_pipeline(KERNEL, LinearSVC(dual=False)), 1),
        (Boosting(15), AdaBoostClassifier(n_estimators=15, random_state=0), 2),
    ],
)
def test_margin_matches_scikit_learn_decision_function(net, reference, scale):
    torch.manual_seed(0)
    features, test_features = torch.randn(200, FEATURE_COUNT), torch.randn(50, FEATURE_COUNT)
    labels = (features[:, 0] + features[:, 1].square() > 1).float()
    net.fit(features, labels)
    reference.fit(((features - net.mean) / net.std).numpy(), labels.numpy())
    expected = reference.decision_function(test_features.numpy())
    np.testing.assert_allclose(scale * net.compute_margin(test_features), expected, atol=1e-3)
