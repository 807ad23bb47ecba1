"""Vectors have a free sign or phase, so rows compare forms of them that do not depend on it."""

import numpy as np

import tensorwire as tw

from . import Sample, row, values

SLACK = 256
NOT_SQUARE = Sample(values(2, 3)).refused(r"must hold square matrices, got shape \[2, 3\]")
RANK_TWO = np.array([[1.0, 2, 3], [2, 4, 6], [1, 0, 1]])


def adjoint(xp, x):
    return xp.conj(x).mT


def regular(*shape, dtype="float64"):
    """Well conditioned, and in need of pivoting."""
    return values(*shape, dtype=dtype) + 5 * np.eye(*shape[-2:], dtype=dtype)[::-1]


def squares(**options):
    return [
        Sample(regular(2, 3, 3), **options),
        Sample(regular(3, 3, dtype="complex128"), **options),
        Sample(regular(3, 3, dtype="float32"), **options),
        Sample(regular(0, 3, 3), **options).values_only(),
        Sample(regular(2, 0, 0), **options).values_only(),
        NOT_SQUARE,
    ]


def rectangles(**options):
    return [
        Sample(regular(2, 4, 3), **options),
        Sample(regular(2, 4, dtype="complex128"), **options),
        Sample(regular(3, 2, dtype="complex128"), **options).values_only(),
        Sample(regular(3, 3, dtype="float32"), **options),
        Sample(regular(3, 0), **options).values_only(),
        Sample(values(3), **options).refused("x must have rank 2 or more"),
    ]


def both_ways(name, form, *samples):
    """`form` takes the namespace first, so that it serves as both the call and the reference."""
    row(
        name,
        lambda *args, **options: form(np, *args, **options),
        *samples,
        call=lambda *args, **options: form(tw, *args, **options),
        slack=SLACK,
    )


row(
    "solve",
    np.linalg.solve,
    Sample(regular(2, 3, 3), values(3)),
    Sample(regular(3, 3, dtype="complex128"), values(2, 3, 2)),
    Sample(regular(2, 1, 3, 3), values(4, 3, 1)),
    Sample(regular(3, 3, dtype="float32"), values(3, 2, dtype="float32")),
    Sample(regular(3, 3), values(3, 0)).values_only(),
    Sample(regular(3, 3), values(2)).refused("x2 must have as many rows as x1"),
    Sample(RANK_TWO, values(3)).refused("the matrix is singular"),
    slack=SLACK,
)
row("inv", np.linalg.inv, *squares(), Sample(RANK_TWO).refused("is singular"), slack=SLACK)
row(
    "det",
    np.linalg.det,
    *squares(),
    Sample(RANK_TWO).values_only(),
    Sample(np.diag([1e200, -1e200, 1e-200, 1e-200])).values_only(),
    slack=SLACK,
)
row("slogdet", np.linalg.slogdet, *squares(), Sample(RANK_TWO).values_only(), slack=SLACK)
row(
    "adjugate",
    lambda x: np.linalg.det(x)[..., None, None] * np.linalg.inv(x),
    *squares(),
    slack=SLACK,
)
row(
    "matrix_power",
    np.linalg.matrix_power,
    *(Sample(regular(2, 3, 3) / 5, n) for n in (0, 1, 5, -2)),
    Sample(values(3, 3, dtype="int32"), 6),
    Sample(values(2, 3), 2).refused("must hold square matrices"),
    slack=SLACK,
)


def may_be_square(x):
    return x.size is None or x.shape[-2] == x.shape[-1]


def cholesky(xp, x, **options):
    return xp.linalg.cholesky(x @ adjoint(xp, x) if may_be_square(x) else x, **options)


both_ways(
    "cholesky",
    cholesky,
    *squares(),
    Sample(regular(3, 3, dtype="complex128"), upper=True),
    Sample(np.zeros((2, 2))).refused("the matrix is not positive definite"),
)


def qr(xp, x, mode="reduced"):
    q, r = xp.linalg.qr(x, mode=mode)
    return (q, r) if mode == "reduced" else (q[:, :2], r, q[:, 2:] @ adjoint(xp, q[:, 2:]))


both_ways("qr", qr, *rectangles(), Sample(regular(4, 2), mode="complete"))


def svd(xp, x, full_matrices=False):
    u, s, vh = xp.linalg.svd(x, full_matrices=full_matrices)
    if full_matrices:
        return s, u[:, :2] @ vh, u[:, 2:] @ adjoint(xp, u[:, 2:])
    return s, xp.abs(u), xp.abs(vh), u @ vh


both_ways("svd", svd, *rectangles(), Sample(regular(4, 2), full_matrices=True))
row("svdvals", np.linalg.svdvals, *rectangles(), slack=SLACK)
row(
    "pinv",
    np.linalg.pinv,
    *rectangles(),
    Sample(np.eye(3, 2)),
    Sample(RANK_TWO, rtol=1e-9).values_only(),
    Sample(regular(2, 3, 3), rtol=np.array([0.1, 0.9])).values_only(),
    slack=SLACK,
)
row(
    "matrix_rank",
    np.linalg.matrix_rank,
    Sample(regular(2, 4, 3)),
    Sample(RANK_TWO),
    Sample(RANK_TWO.astype("float32") / 3),
    Sample(np.zeros((2, 3))),
    Sample(np.diag([1, 0.5, 0.1]), rtol=0.3),
    Sample(np.stack([np.diag([1, 0.5, 0.1])] * 2), rtol=np.array([0.05, 0.7])),
)


def hermitian(xp, x):
    return x + adjoint(xp, x) if may_be_square(x) else x


def eigh(xp, x):
    w, v = xp.linalg.eigh(hermitian(xp, x))
    first_row = v[..., :1, :] if xp is np else tw.raw.slice(v, [-2], [0], [1], [1])
    return w, first_row * xp.conj(v)


def eig(xp, x):
    """Sums over the eigenvalues, whose order is free too."""
    w, v = (as_complex(xp, part) for part in xp.linalg.eig(x))
    return (v * xp.expand_dims(w, axis=-2)) @ adjoint(xp, v)


def eigvals(xp, x):
    w = as_complex(xp, xp.linalg.eigvals(x))
    return xp.sum(w * xp.abs(w), axis=-1)


def as_complex(xp, x):
    """NumPy gives real results where it can."""
    return x.astype(np.result_type(x, np.complex64)) if xp is np else x


both_ways("eigh", eigh, *squares())
both_ways("eigvalsh", lambda xp, x: xp.linalg.eigvalsh(hermitian(xp, x)), *squares())
both_ways("eig", eig, *squares())
both_ways("eigvals", eigvals, *squares())

row(
    "diagonal",
    np.linalg.diagonal,
    *(Sample(values(2, 3, 4), offset=offset) for offset in (0, 2, -1, 9)),
    Sample(values(3, 2, dtype="bool")),
    Sample(values(3)).refused("x must have rank 2 or more"),
)
row("undiagonal", lambda x, _: np.diag(x), Sample(values(3), values(3, 3)))
row(
    "trace",
    np.linalg.trace,
    Sample(values(2, 3, 4), offset=1),
    Sample(values(3, 3, dtype="int8")),
    Sample(values(3, 3, dtype="int8"), dtype="float32"),
    slack=4,
)
row(
    "resize_like",
    lambda x, like, *_: np.pad(x, (0, like.size))[: like.size],
    Sample(values(3), values(5), 0, 0),
    Sample(values(3), values(2), 0, 0),
)

row(
    "vector_norm",
    np.linalg.vector_norm,
    *(Sample(values(3, 4), axis=-1, ord=ord) for ord in (0, 1, 2, 3, -1.5, np.inf, -np.inf)),
    Sample(values(2, 3, 4, dtype="complex128"), axis=(0, 2), keepdims=True),
    Sample(values(5, dtype="float32")),
    Sample(np.zeros(3)).values_only(),
    Sample(values(0), ord=np.inf).values_only(),
    slack=16,
)
row(
    "matrix_norm",
    np.linalg.matrix_norm,
    *(Sample(regular(2, 4, 3), ord=ord) for ord in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)),
    Sample(values(2, 3, dtype="complex128"), keepdims=True),
    Sample(values(2, 3), ord=3).refused("needs one of"),
    slack=SLACK,
)
