"""Special functions against SciPy, far past the small range of PyTorch's samples."""

import numpy as np
import pytest
import torch
from scipy import special

POSITIVE = np.concatenate([np.geomspace(1e-30, 1e6, 300), np.linspace(0.01, 40, 500)])
REAL = np.concatenate([POSITIVE, -POSITIVE[POSITIVE % 1 != 0]])
CHANCES = np.concatenate([np.geomspace(1e-300, 0.5, 400), 1 - np.geomspace(1e-15, 0.5, 200)])
EDGES = [0.0, -0.0, 1.0, -1.0, 2.0, -2.0, np.inf, -np.inf, np.nan]

UNARY = {
    "gammaln": (special.gammaln, REAL),
    "digamma": (special.digamma, REAL[abs(REAL) > 1e-6]),
    "erfinv": (special.erfinv, np.concatenate([CHANCES, -CHANCES])),
    "ndtri": (special.ndtri, CHANCES),
    "log_ndtr": (special.log_ndtr, REAL[REAL < 35]),
    "erfcx": (special.erfcx, REAL),
    "i0": (special.i0, REAL[abs(REAL) < 700]),
    "i1": (special.i1, REAL[abs(REAL) < 700]),
    "i0e": (special.i0e, REAL),
    "i1e": (special.i1e, REAL),
    "bessel_j0": (special.j0, REAL),
    "bessel_j1": (special.j1, REAL),
    "bessel_y0": (special.y0, POSITIVE),
    "bessel_y1": (special.y1, POSITIVE),
    "scaled_modified_bessel_k0": (special.k0e, POSITIVE),
    "scaled_modified_bessel_k1": (special.k1e, POSITIVE),
}


def on_device(function, *arrays):
    return function(*(torch.from_numpy(x).to("tw") for x in arrays)).cpu().numpy()


@pytest.mark.parametrize("name", UNARY)
def test_functions_of_one_argument(name):
    reference, x = UNARY[name]
    # No relative accuracy is to be had at the zeros of a wave.
    atol = 1e-10 if name.startswith("bessel") else 0
    found = on_device(getattr(torch.special, name), x)
    np.testing.assert_allclose(found, reference(x), rtol=1e-9, atol=atol)


@pytest.mark.parametrize("name", UNARY)
def test_poles_and_ends_are_those_of_the_cpu(name):
    function, x = getattr(torch.special, name), torch.tensor(EDGES)
    torch.testing.assert_close(function(x.to("tw")).cpu(), function(x), equal_nan=True)


@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
def test_incomplete_gamma_functions(name):
    function, shapes = getattr(torch.special, name), np.geomspace(1e-3, 1e5, 60)[:, None]
    about_the_mode = abs(shapes + np.sqrt(shapes) * np.linspace(-6, 6, 41))
    for x in about_the_mode, np.geomspace(1e-8, 1e4, 90):
        expected = getattr(special, name)(shapes, x)
        np.testing.assert_allclose(on_device(function, shapes, x), expected, rtol=1e-8, atol=1e-290)
    a, x = torch.tensor(EDGES)[:, None], torch.tensor(EDGES)
    is_number = ~(a.isnan() | x.isnan())
    found = function(a.to("tw"), x.to("tw")).cpu()
    torch.testing.assert_close(found[is_number], function(a, x)[is_number], equal_nan=True)


def test_zeta_and_polygamma():
    s, q = 1 + np.geomspace(1e-3, 60, 40)[:, None], np.geomspace(1e-3, 1e4, 50)
    np.testing.assert_allclose(on_device(torch.special.zeta, s, q), special.zeta(s, q), rtol=1e-9)
    x = np.linspace(-30.3, 50.3, 98)
    for n in 1, 2, 5:
        found = on_device(lambda x, n=n: torch.polygamma(n, x), x)
        np.testing.assert_allclose(found, special.polygamma(n, x), rtol=1e-9)
