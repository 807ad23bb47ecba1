"""Factorisations of awkward and larger matrices, and transforms of awkward lengths."""

import numpy as np
import pytest

import tensorwire as tw

random = np.random.default_rng(0)
EPS = np.finfo(float).eps


def normal(*shape):
    return random.standard_normal(shape)


def with_spectrum(spectrum):
    u, v = (np.linalg.qr(normal(len(spectrum), len(spectrum))).Q for _ in "uv")
    return u * spectrum @ v


SQUARE = {
    "one": normal(1, 1),
    "random": normal(70, 70),
    "complex": normal(37, 37) + 1j * normal(37, 37),
    "large": normal(230, 230),
    "zeros": np.zeros((5, 5)),
    "ones": np.ones((40, 40)),
    "identity": np.eye(9),
    "cycle": np.roll(np.eye(8), 1, 0),
    "jordan": np.eye(12, k=1),
    "defective": 2 * np.eye(30) + np.eye(30, k=-1),
    "holes": np.diag([1.0, 0, 2, 0, 0, 3]) + np.eye(6, k=1),
    "graded": with_spectrum(10.0 ** -np.arange(25)),
    "clustered": with_spectrum(1 + 1e-14 * normal(20)),
    "hilbert": 1 / (1 + np.add.outer(np.arange(20), np.arange(20))),
    "wilkinson": np.diag(np.abs(np.arange(-10.0, 11))) + np.eye(21, k=1) + np.eye(21, k=-1),
    "huge": 1e300 * normal(6, 6),
    "tiny": 1e-300 * normal(6, 6),
}

# These are large enough for blocks, and for divide and conquer.
ANY_SQUARE = {
    **SQUARE,
    "large complex": normal(75, 75) + 1j * normal(75, 75),
    "large zeros": np.zeros((70, 70)),
    "large diagonal": np.diag(np.arange(-40.0, 40) // 3),
    "large jordan": np.eye(67, k=1),
    "large wilkinson": np.diag(np.abs(np.arange(-50.0, 51))) + np.eye(101, k=1),
    "large graded": normal(140, 140) * np.outer(*[10.0 ** -np.arange(140)] * 2),
    "large clustered": with_spectrum(1 + 1e-14 * normal(90)),
    "large of rank 3": normal(135, 3) @ normal(3, 135),
    "large and huge": 1e300 * normal(50, 50),
    "large and tiny": 1e-300 * normal(50, 50),
}
ANY = {
    **ANY_SQUARE,
    "tall": normal(90, 11),
    "wide": normal(5, 33) + 1j * normal(5, 33),
    "large and tall": normal(170, 66),
    "large and wide": normal(50, 130) + 1j * normal(50, 130),
}


def host(results):
    return [part.numpy() for part in results]


def assert_close(got, expected, like):
    """To within a few roundings for each row of `like`, at its scale."""
    bound = 16 * EPS * max(like.shape) * np.abs(like).max()
    np.testing.assert_allclose(got, expected, rtol=0, atol=bound, equal_nan=False)


def assert_orthonormal(columns):
    identity = np.eye(columns.shape[1])
    assert_close(columns.conj().T @ columns, identity, np.eye(len(columns)))


@pytest.mark.parametrize("name", ANY)
def test_qr(name):
    a = ANY[name]
    for mode in ("reduced", "complete"):
        q, r = host(tw.linalg.qr(a, mode=mode))
        assert_orthonormal(q)
        assert_close(q @ r, a, a)
        assert not np.tril(r, -1).any()


@pytest.mark.parametrize("name", ANY)
def test_svd(name):
    a = ANY[name]
    for full in (False, True):
        u, s, vh = host(tw.linalg.svd(a, full_matrices=full))
        assert_orthonormal(u)
        assert_orthonormal(vh.T)
        assert_close(u[:, : len(s)] * s @ vh[: len(s)], a, a)
    assert_close(tw.linalg.svdvals(a).numpy(), np.linalg.svdvals(a), a)


@pytest.mark.parametrize("name", ANY_SQUARE)
def test_eigh_reads_the_lower_triangle(name):
    a = ANY[name] + ANY[name].conj().T
    w, v = host(tw.linalg.eigh(np.where(np.tri(len(a), dtype=bool), a, np.nan)))
    assert_orthonormal(v)
    assert_close(a @ v, v * w, a)
    assert_close(w, np.linalg.eigvalsh(a), a)


@pytest.mark.parametrize("name", SQUARE)
def test_eig(name):
    a = SQUARE[name]
    w, v = host(tw.linalg.eig(a))
    assert_close(a @ v, v * w, a)
    assert_close(w.sum(), np.trace(a), a)
    np.testing.assert_allclose(np.linalg.norm(v, axis=0), 1)


@pytest.mark.parametrize("size", [8, 24])
def test_repeated_values_are_found(size):
    half = np.linalg.qr(np.random.default_rng(0).standard_normal((100, size, size // 2)))[0]
    matrices = np.eye(size) + 2 * half @ half.mT
    expected = np.broadcast_to(np.repeat([3.0, 1.0], size // 2), (100, size))
    np.testing.assert_allclose(tw.linalg.svdvals(matrices), expected, rtol=1e-13)
    np.testing.assert_allclose(tw.linalg.svd(matrices)[1], expected, rtol=1e-13)
    np.testing.assert_allclose(tw.linalg.eigh(matrices)[0], expected[:, ::-1], rtol=1e-13)
    np.testing.assert_allclose(tw.linalg.svdvals(np.fft.fft(np.eye(size))), size**0.5, rtol=1e-13)


def test_a_real_matrix_has_real_eigenvalues_and_exact_pairs():
    a = SQUARE["random"]
    got, expected = tw.linalg.eigvals(a).numpy(), np.linalg.eigvals(a)
    assert_close(np.sort(got), np.sort(expected), a)
    assert np.sum(got.imag == 0) == np.sum(expected.imag == 0)


def test_eigvals_of_a_badly_scaled_matrix():
    a, scales = normal(6, 6), 1e6 ** np.arange(6)
    got = tw.linalg.eigvals(a * scales / scales[:, None]).numpy()
    np.testing.assert_allclose(np.sort(got), np.sort(np.linalg.eigvals(a)), atol=1e-10)


@pytest.mark.parametrize("name", ["large", "complex", "cycle", "huge", "tiny"])
def test_solve(name):
    a = SQUARE[name]
    b = a @ normal(len(a), 19)
    assert_close(a @ tw.linalg.solve(a, b).numpy(), b, b)
    np.testing.assert_allclose(host(tw.linalg.slogdet(a)), np.linalg.slogdet(a), atol=1e-11)


@pytest.mark.parametrize("imaginary", [0, 1j])
def test_the_inverse_of_a_large_matrix_undoes_its_swaps(imaginary):
    a = normal(2, 165, 165) + imaginary * normal(2, 165, 165)
    np.testing.assert_allclose(tw.linalg.inv(a).numpy(), np.linalg.inv(a), atol=1e-9)
    a[1, 150] = a[1, 3] = 0
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        tw.linalg.inv(a).numpy()


@pytest.mark.parametrize("name", ["complex", "large"])
def test_cholesky_reads_the_lower_triangle(name):
    a = SQUARE[name] @ SQUARE[name].conj().T + np.eye(len(SQUARE[name]))
    got = tw.linalg.cholesky(np.where(np.tri(len(a), dtype=bool), a, np.nan)).numpy()
    assert_close(got, np.linalg.cholesky(a), a)
    a[-1, -1] = 0
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        tw.linalg.cholesky(a).numpy()


@pytest.mark.parametrize("size", [6, 40])
def test_each_matrix_of_a_stack_has_its_own_pivots(size):
    a, b = normal(19, size, size), normal(19, size, 2)
    np.testing.assert_allclose(tw.linalg.solve(a, b).numpy(), np.linalg.solve(a, b), rtol=1e-8)
    np.testing.assert_allclose(tw.linalg.det(a).numpy(), np.linalg.det(a), rtol=1e-10)


@pytest.mark.parametrize("size", [3, 20, 150])
def test_equal_rows_are_singular_whichever_blocks_they_are_in(size):
    a = normal(size, size)
    a[-1] = a[1]
    assert tw.linalg.det(a).numpy() == 0


@pytest.mark.parametrize("count", [1, 100])
def test_a_third_of_a_row_is_singular(count):
    with pytest.raises(np.linalg.LinAlgError):
        tw.linalg.solve(np.array([[1.0, 2], [3, 6]]), np.ones((2, count))).numpy()


def test_zeros_on_a_large_diagonal_stay_zeros():
    values = np.where(np.arange(80) % 3, 0, 1 + np.arange(80.0))
    np.testing.assert_array_equal(tw.linalg.svd(np.diag(values)).S.numpy(), np.sort(values)[::-1])


@pytest.mark.slow
def test_the_same_bits_on_any_threads(start_server):
    a = normal(400, 400)
    positive = a @ a.T + np.eye(400)

    def results():
        inverse, factor = tw.linalg.inv(a), tw.linalg.cholesky(positive)
        return host([inverse, factor, *tw.linalg.qr(a), *tw.linalg.eigh(a), *tw.linalg.svd(a)])

    with tw.connect(start_server("--threads", "1").url):
        alone = results()
    with tw.connect(start_server("--threads", "5").url):
        shared = results()
    for one, other in zip(alone, shared, strict=True):
        np.testing.assert_array_equal(one, other)
    assert_close(shared[4], np.linalg.eigvalsh(a), a)
    assert_close(shared[7], np.linalg.svdvals(a), a)


@pytest.mark.parametrize(
    "shapes", [((7, 5), (5, 3)), ((3, 5), (2, 5, 7)), ((2, 1, 4, 9), (3, 9, 1))]
)
def test_a_complex_product_with_either_operand_larger(shapes):
    a, b = (normal(*shape) + 1j * normal(*shape) for shape in shapes)
    for x, y in [(a, b), (a.real, b), (a, b.real)]:
        np.testing.assert_allclose(tw.matmul(x, y).numpy(), x @ y, atol=1e-13)


def test_a_tall_matrix_needs_no_square_of_its_height():
    a = normal(100_000, 10)
    x = tw.asarray(a)
    assert_close(tw.linalg.qr(x).R.numpy(), np.linalg.qr(a).R, a)
    with tw.GradientTape() as tape:
        tape.watch(x)
        u, _, vh = tw.linalg.svd(x, full_matrices=False)
        total = tw.sum((u @ vh) * x) + tw.sum(tw.linalg.pinv(x).mT * x)
    # The first term is the nuclear norm, and the second the rank.
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    assert_close(tape.gradient(total, x).numpy(), u @ vh, u)


@pytest.mark.parametrize(
    "name", ["cholesky", "inv", "det", "slogdet", "qr", "svd", "eigh", "eig", "pinv"]
)
@pytest.mark.parametrize("size", [3, 50])
def test_nan_stays_in_its_own_matrix(name, size):
    good = np.eye(size) + 0.1
    bad = np.where(np.eye(size, k=-1), np.nan, good)
    together, alone = (getattr(tw.linalg, name)(x) for x in (np.stack([bad, good]), good))
    if not isinstance(alone, tuple):
        together, alone = [together], [alone]
    for both, one in zip(host(together), host(alone), strict=True):
        assert np.isnan(both[0]).any()
        np.testing.assert_array_equal(both[1], one)


def test_a_singular_matrix_raises_what_numpy_does():
    with pytest.raises(np.linalg.LinAlgError, match=r"^inv: the matrix is singular.*test_linalg"):
        tw.linalg.inv(np.ones((2, 2))).numpy()


def test_the_gradient_of_a_zero_determinant_is_the_cofactors():
    gradient = tw.grad(tw.linalg.det)(tw.asarray(np.array([[1.0, 2], [2, 4]])))
    np.testing.assert_allclose(gradient.numpy(), [[4, -2], [-2, 1]])


def test_the_gradient_of_a_zero_norm_is_zero():
    assert not tw.grad(tw.linalg.vector_norm)(tw.zeros(3)).numpy().any()


def test_einsum_multiplies_in_an_order_that_fits():
    a, b, c = normal(200_000, 2), normal(2, 200_000), normal(200_000)
    got = tw.einsum("ij,jk,k->i", a, b, c).numpy()
    np.testing.assert_allclose(got, a @ (b @ c), atol=1e-9)


@pytest.mark.parametrize("length", [2, 31, 64, 127, 131, 1000, 2 * 37 * 41, 65536, 100_003])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_fft_is_accurate_at_any_length(length, dtype):
    x = (normal(2, length) + 1j * normal(2, length)).astype(dtype)
    expected = np.fft.fft(x.astype(np.clongdouble))
    error = np.linalg.norm(tw.fft.fft(x).numpy() - expected) / np.linalg.norm(expected)
    assert error < 6 * np.finfo(dtype).eps


@pytest.mark.parametrize(
    "call",
    [
        lambda x: tw.einsum("...ij,jk", x, x),
        lambda x: tw.tensordot(x, x, axes=1),
        lambda x: tw.vecdot(x, x),
        lambda x: tw.linalg.cross(x, x),
        lambda x: tw.linalg.solve(x, x),
        lambda x: tw.linalg.svd(x).S,
        lambda x: tw.linalg.matrix_power(x, 0),
        tw.linalg.pinv,
        tw.linalg.matrix_norm,
        tw.linalg.vector_norm,
        tw.fft.rfftn,
    ],
)
def test_tracing_on_an_unknown_rank(call):
    a = normal(3, 3)
    got = tw.function(call, [tw.TensorSpec(None, tw.float64)])(a)
    np.testing.assert_array_equal(got.numpy(), call(tw.asarray(a)).numpy())


def test_a_real_matrix_has_real_eigenvalues_and_conjugate_pairs_exactly():
    matrices = np.random.default_rng(0).normal(size=(20, 6, 6))
    got, expected = (np.sort(np.asarray(xp.linalg.eigvals(matrices))) for xp in (tw, np))
    np.testing.assert_allclose(got, expected, atol=1e-12)
    np.testing.assert_array_equal(got.imag == 0, expected.imag == 0)
    np.testing.assert_array_equal(got, np.sort(got.conj()))
