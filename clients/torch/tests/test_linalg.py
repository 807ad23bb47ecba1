"""What PyTorch's samples of linear algebra leave out: bad matrices, and large ones."""

import pytest
import torch
from torch import linalg

SINGULAR = torch.tensor([[1.0, 2, 3], [2, 4, 1], [4, 8, 5]])


def both(function, *tensors):
    found = function(*(x.to("tw") for x in tensors))
    return torch.utils._pytree.tree_map(torch.Tensor.cpu, found), function(*tensors)


@pytest.mark.parametrize(
    "function", [linalg.inv, linalg.cholesky, linalg.lu_factor, lambda a: linalg.solve(a, a)]
)
def test_a_bad_matrix_raises_at_once_and_spoils_nothing_else(function):
    with pytest.raises(RuntimeError) as expected:
        function(SINGULAR)
    with pytest.raises(expected.type) as found:
        function(SINGULAR.to("tw"))
    assert str(found.value) == str(expected.value)
    torch.tw.synchronize()
    torch.testing.assert_close(*both(function, torch.eye(3) * 4))


@pytest.mark.parametrize("function", [linalg.inv_ex, lambda a: linalg.solve_ex(a, a.mT)])
def test_info_names_the_singular_matrices_and_the_others_are_solved(function):
    found, expected = both(function, torch.stack([SINGULAR, SINGULAR + torch.eye(3), SINGULAR * 0]))
    assert found[1].tolist() == expected[1].tolist() == [2, 0, 1]
    torch.testing.assert_close(found[0][1], expected[0][1])


def test_info_names_the_first_minor_that_is_not_positive():
    root = torch.randn(9, 7, 7, dtype=torch.float64)
    stack = root @ root.mT + torch.eye(7)
    stack[range(7), range(7), range(7)] = -1
    stack[7, 4, 4] = torch.nan
    found, expected = both(linalg.cholesky_ex, stack)
    assert found.info.tolist() == [1, 2, 3, 4, 5, 6, 7, 5, 0]
    torch.testing.assert_close(found.L[-1], expected.L[-1])


@pytest.mark.parametrize("upper", [False, True])
def test_a_large_triangular_system(upper):
    a = torch.randn(601, 601, dtype=torch.float64) + 40 * torch.eye(601)
    b = torch.randn(2, 601, 3, dtype=torch.float64)
    torch.testing.assert_close(*both(lambda a, b: linalg.solve_triangular(a, b, upper=upper), a, b))


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize(
    "function", [linalg.det, lambda a: tuple(linalg.slogdet(a)), lambda a: linalg.solve(a, a.mT)]
)
def test_gradients_that_replace_pytorchs_hold_to_second_order(function, dtype):
    def derivatives(a):
        a = a.clone().requires_grad_()
        loss = sum(
            (x + 1).abs().square().sum() for x in torch.utils._pytree.tree_leaves(function(a))
        )
        (first,) = torch.autograd.grad(loss, a, create_graph=True)
        return first, *torch.autograd.grad(first.abs().square().sum(), a)

    torch.testing.assert_close(*both(derivatives, torch.randn(2, 3, 3, dtype=dtype)))


def test_a_graph_solves_and_differentiates():
    def likelihood(a, b):
        factor = linalg.cholesky(a @ a.mT + torch.eye(4, device=a.device))
        parts = linalg.solve(a, b), linalg.inv(a), linalg.det(a), linalg.slogdet(a)[1]
        return sum(x.sum() for x in (*parts, torch.cholesky_solve(b, factor)))

    def with_gradient(a, b):
        function = likelihood if a.is_cpu else torch.compile(likelihood, backend="tensorwire")
        loss = function(a := a.clone().requires_grad_(), b)
        return loss, *torch.autograd.grad(loss, a)

    torch.testing.assert_close(*both(with_gradient, *torch.randn(2, 4, 4, dtype=torch.float64)))


@pytest.mark.parametrize("shapes", [[(24, 16), (3, 16, 8)], [(3, 8, 16), (16, 24)]])
def test_grouped_products_and_their_gradients(shapes):
    def with_gradients(a, b, ends):
        a, b = (x.clone().requires_grad_() for x in (a, b))
        product = torch._grouped_mm(a, b, ends)
        return product, *torch.autograd.grad(product.square().sum(), (a, b))

    ends = torch.tensor([8, 8, 24], dtype=torch.int32)
    found, expected = both(with_gradients, *map(torch.randn, shapes), ends)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("shape", [(2, 150, 140), (130, 170)])
def test_lu_factors_of_a_matrix_that_is_split(shape):
    found, expected = both(linalg.lu_factor, torch.randn(shape, dtype=torch.float64))
    torch.testing.assert_close(tuple(found), tuple(expected))
