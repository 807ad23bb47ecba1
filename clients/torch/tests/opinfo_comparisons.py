"""How an op's results on the two devices are compared, where they cannot simply be equal."""

import dataclasses
from collections.abc import Callable

import torch
from torch.utils._pytree import tree_leaves

TOLERANCES = {
    torch.float16: 2e-2,
    torch.bfloat16: 6e-2,
    torch.float64: 1e-7,
    torch.complex128: 1e-7,
}


def close(found, expected, given, slack=1):
    """Within 1e-4 of an element, or 2e-5 of the greatest of its tensor, in float32."""
    for a, b in zip(tree_leaves(found), tree_leaves(expected), strict=True):
        if isinstance(b, torch.Tensor) and (b.is_floating_point() or b.is_complex()):
            rtol = TOLERANCES.get(b.dtype, 1e-4) * slack
            scale = b.detach().abs().nan_to_num(0, 0, 0).max().item() if b.numel() else 0
            torch.testing.assert_close(
                a, b, rtol=rtol, atol=rtol / 5 * max(scale, 0.5), equal_nan=True
            )
        elif isinstance(b, torch.Tensor | float):
            torch.testing.assert_close(a, b, equal_nan=True)
        else:
            assert a == b


def alike(found, expected, given):
    """For values that are random or unset."""
    for a, b in zip(tree_leaves(found), tree_leaves(expected), strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)


@dataclasses.dataclass(frozen=True)
class Comparison:
    # Turns results that are not unique, such as factors, into ones that are.
    canonical: Callable = lambda results, given: results
    check: Callable = close
    gradients: bool = True
    # Leaves on the CPU the arguments that must be there.
    placed: Callable = lambda remote, given: remote


UNSET = "empty empty_like empty_permuted empty_strided new_empty new_empty_strided"
# test_random.py checks their distributions.
RANDOM = """
    bernoulli cauchy exponential geometric log_normal multinomial normal normal.in_place
    normal.number_mean rand_like randint randint_like randn randn_like uniform
    nn.functional.alpha_dropout nn.functional.dropout nn.functional.dropout2d nn.functional.dropout3d
    nn.functional.feature_alpha_dropout.with_train nn.functional.rrelu
"""

COMPARISONS = {name: Comparison(check=alike) for name in f"{UNSET} {RANDOM}".split()}


def comparison_for(op):
    return COMPARISONS.get(op.full_name, Comparison())
