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
    nn.functional.alpha_dropout nn.functional.dropout nn.functional.dropout2d
    nn.functional.dropout3d nn.functional.feature_alpha_dropout.with_train nn.functional.rrelu
"""

COMPARISONS = {name: Comparison(check=alike) for name in f"{UNSET} {RANDOM}".split()}


COMPARISONS["tensor_split"] = Comparison(placed=lambda remote, given: (remote[0], *given[1:]))


def with_indexed_values(results, given, dim_at=0):
    """Of equal integers any may be named, so indices count by what they point to."""
    (values, indices), (x, args, _) = results, given
    if x.is_floating_point() or not x.ndim:
        return results
    dim = args[dim_at] if len(args) > dim_at else -1
    return values, x.gather(dim, indices if indices.ndim == x.ndim else indices.unsqueeze(dim))


def singular_triplets(results, given):
    """A pair of singular vectors is fixed up to one phase, and spare vectors only by their span."""
    u, values, v = results
    v = v.mH if hasattr(results, "Vh") else v
    count = values.shape[-1]
    pairs = u[..., :, None, :count] * v[..., None, :, :count].conj()
    return values, pairs, *((x @ x.mH).detach() for x in (u, v))


def close_unless_sketched(found, expected, given):
    """Subtracting `M` lifts the rank past `q`, and the result then follows a random projection."""
    (close if given[2].get("M") is None else alike)(found, expected, given)


def eigenvalue_order(values):
    """Along a slanted line, which parts a conjugate pair."""
    return (values.real + 0.3 * values.imag).argsort() if values.is_complex() else values.argsort()


def eigenvalues(values, given):
    return values.gather(-1, eigenvalue_order(values))


def eigenpairs(results, given):
    """An eigenvector is fixed up to a phase, and `eig` lists them in no set order."""
    values, vectors = results
    vectors = vectors.gather(-1, eigenvalue_order(values)[..., None, :].expand_as(vectors))
    return eigenvalues(values, given), vectors[..., :, None, :] * vectors[..., None, :, :].conj()


COMPARISONS |= {
    "kthvalue": Comparison(lambda *outcome: with_indexed_values(*outcome, dim_at=1)),
    "mode": Comparison(with_indexed_values),
    "svd": Comparison(singular_triplets),
    "linalg.svd": Comparison(singular_triplets),
    "svd_lowrank": Comparison(singular_triplets, close_unless_sketched),
    "pca_lowrank": Comparison(singular_triplets),
    "linalg.eig": Comparison(eigenpairs),
    "linalg.eigh": Comparison(eigenpairs),
    "linalg.eigvals": Comparison(eigenvalues),
}


def with_the_same_samples(rank):
    """Fractional pooling draws its windows, unless it is given them."""

    def placed(remote, given):
        x = given[0]
        samples = torch.rand(len(x) if x.ndim == rank + 2 else 1, x.shape[-rank - 1], rank)
        given[2]["_random_samples"] = samples.to(x.dtype)
        return *remote[:2], remote[2] | {"_random_samples": samples.to("tw", x.dtype)}

    return Comparison(placed=placed)


def without_dropout(**options):
    """The devices draw different masks. With none, the values can be compared."""

    def placed(remote, given):
        given[2].update(options)
        return *remote[:2], remote[2] | options

    return Comparison(placed=placed)


def close_as_pixels(found, expected, given):
    """The CPU resizes bytes with weights in fixed point, so each axis may round the other way."""
    if given[0].dtype is torch.uint8:
        torch.testing.assert_close(found, expected, rtol=0, atol=2)
    else:
        close(found, expected, given)


def close_in_log_space(found, expected, given):
    """CTC's gradient is the exponential of sums near -150, which float32 holds to 1e-5 a step."""
    close(found[0], expected[0], given)
    close(found[1], expected[1], given, slack=10 if given[0].dtype is torch.float32 else 1)


COMPARISONS |= {
    "nn.functional.fractional_max_pool2d": with_the_same_samples(2),
    "nn.functional.fractional_max_pool3d": with_the_same_samples(3),
    "nn.functional.scaled_dot_product_attention": without_dropout(dropout_p=0.0),
    "nn.functional.multi_head_attention_forward": without_dropout(training=False),
    "nn.functional.interpolate.bilinear": Comparison(check=close_as_pixels),
    "nn.functional.interpolate.bicubic": Comparison(check=close_as_pixels),
    "nn.functional.interpolate.inter-area": Comparison(check=close_as_pixels),
    "nn.functional.upsample_bilinear": Comparison(check=close_as_pixels),
    "_upsample_bilinear2d_aa": Comparison(check=close_as_pixels),
    "nn.functional.ctc_loss": Comparison(check=close_in_log_space),
}


def comparison_for(op):
    return COMPARISONS.get(op.full_name, Comparison())
