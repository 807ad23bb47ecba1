"""scikit-learn's estimators, unchanged, on remote tensors and on NumPy arrays."""

import os

# SciPy reads this when it is first imported.
os.environ["SCIPY_ARRAY_API"] = "1"

import numpy as np
import pytest
import sklearn
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

import tensorwire as tw

FEATURES, LABELS = load_wine(return_X_y=True)
FEATURES = FEATURES / FEATURES.std(axis=0)
ORDER = np.random.default_rng(0).permutation(len(LABELS))
DATA = {
    "sorted": (FEATURES, LABELS),
    # The labels first appear in neither ascending nor descending order.
    "shuffled": (FEATURES[ORDER], np.array([7, -2, 3])[LABELS[ORDER]]),
}
TOLERANCES = {"float32": 1e-3, "float64": 1e-9}

pytestmark = pytest.mark.parametrize("dtype", TOLERANCES)


def assert_agrees(results, x, y):
    expected = results(x, y)
    with sklearn.config_context(array_api_dispatch=True):
        got = results(tw.asarray(x), tw.asarray(y))
    tolerance = TOLERANCES[x.dtype.name]
    for ours, theirs in zip(got, expected, strict=True):
        assert isinstance(ours, tw.Tensor)
        np.testing.assert_allclose(ours.numpy(), theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("solver", ["full", "covariance_eigh", "randomized"])
def test_pca(solver, dtype):
    def results(x, _):
        model = PCA(4, svd_solver=solver, power_iteration_normalizer="QR", random_state=0).fit(x)
        reduced = model.transform(x)
        restored = model.inverse_transform(reduced)
        return model.components_, model.explained_variance_, restored, model.score_samples(x)

    assert_agrees(results, FEATURES.astype(dtype), LABELS)


@pytest.mark.parametrize("order", DATA)
def test_ridge(order, dtype):
    def results(x, y):
        model = Ridge(alpha=0.5, solver="svd").fit(x, y)
        return model.coef_, model.intercept_, model.predict(x)

    assert_agrees(results, *(part.astype(dtype) for part in DATA[order]))


@pytest.mark.parametrize("order", DATA)
def test_linear_discriminant_analysis(order, dtype):
    def results(x, y):
        model = LinearDiscriminantAnalysis().fit(x, y)
        # Each discriminant's sign is that of a singular vector, which is free.
        projected = abs(model.transform(x))
        return model.classes_, model.coef_, model.predict(x), model.predict_proba(x), projected

    x, y = DATA[order]
    assert_agrees(results, x.astype(dtype), y)
