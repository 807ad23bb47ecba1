import numpy as np

from . import Sample, row, values


def einsum(equation, *shapes, dtype="float64"):
    return Sample(equation, *(values(*shape, dtype=dtype) for shape in shapes))


def pair(left, right, dtype="float64", **options):
    return Sample(values(*left, dtype=dtype), values(*right, dtype=dtype), **options)


row(
    "einsum",
    np.einsum,
    einsum("ij,jk->ik", (3, 4), (4, 5)),
    einsum("bhqd, bhkd -> bhqk", (2, 3, 4, 5), (2, 3, 6, 5), dtype="float32"),
    einsum("ij,jk,kl", (2, 3), (3, 4), (4, 2), dtype="complex128"),
    einsum("ba,aB", (2, 3), (3, 4), dtype="int32"),
    einsum("ii", (3, 3)),
    einsum("iij,k->ji", (3, 3, 2), (4,)),
    einsum("...ij,j...->i...", (2, 1, 3, 4), (4, 5)),
    einsum("ij,ij->j", (1, 3), (4, 3)),
    einsum("ij,jk", (2, 1), (3, 2)),
    einsum("i,i,i,->", (3,), (3,), (3,), ()),
    einsum("ij,jk", (2, 0), (0, 3)),
    einsum("ij,jk", (2, 3), (4, 2)).refused(r'sizes of "j" must agree, got shapes \[2, 3\], \[4'),
    einsum("ii", (1, 3)).refused('sizes of "i" must agree'),
    einsum("ij->k", (2, 3)).refused('each label of the operands once, got "k"'),
    einsum("ij->ii", (2, 3)).refused('each label of the operands once, got "i"'),
    einsum("ijk", (2, 3)).refused(r'term "ijk" does not fit shape \[2, 3\]'),
    einsum("i,j", (2,)).refused("names 2 operands, got 1"),
    einsum("i1", (2, 3)).refused("a term must be letters"),
    einsum("...i->i", (2, 3)).refused("the output needs a"),
    slack=16,
)

row(
    "einsum_partial",
    lambda weights, operands, *_: np.outer(weights, operands[1])[:, None] * np.eye(3)[:, :, None],
    Sample(values(3), [values(3, 3, 2), values(2)], "iij,j->i", 0),
    slack=16,
)

row(
    "tensordot",
    np.tensordot,
    pair((2, 3, 4), (3, 4, 5)),
    pair((2, 3), (4,), axes=0),
    pair((2, 3, 4), (4, 5, 2), "complex128", axes=([0, -1], [2, 0])),
    pair((2, 3), (2, 4), "int32", axes=(0, 0)),
    pair((2, 0), (0, 3), axes=1),
    pair((2, 1), (3, 2), axes=1).refused("must have equal sizes"),
    pair((2, 3), (3, 2), axes=([0, 1], [0])).refused("must pair up"),
    slack=16,
)

row(
    "vecdot",
    np.vecdot,
    pair((4, 1, 3), (2, 3)),
    pair((3, 2), (4, 3, 1), "complex128", axis=-2),
    pair((3, 2), (3, 2), "int32", axis=0),
    pair((2, 3), (2, 1)).refused("must have equal lengths"),
    pair((2, 3), (3,), axis=-2).refused("axis -2 is out of range"),
    slack=16,
)

row(
    "cross",
    np.linalg.cross,
    pair((4, 1, 3), (2, 3)),
    pair((3, 2), (3, 1), "complex128", axis=-2),
    pair((3,), (3,), "int32"),
    pair((2,), (2,)).refused("must have length 3"),
    slack=4,
)

row(
    "outer",
    np.linalg.outer,
    pair((3,), (4,)),
    pair((1,), (0,), "int32"),
    pair((2, 2), (4,)).refused("x1 must have rank 1"),
)
