"""A seeded part of PyTorch's own samples. `opinfo.py` runs them all."""

import zlib

import pytest
import torch
from opinfo import check_op, ops_of

# Each version of PyTorch takes another share of the ops.
SHARES = 4

REFUSED = {
    *("sparse.sampled_addmm", "sparse.mm.reduce", "to_sparse", "chalf", "hash_tensor"),
    *("linalg.ldl_factor", "linalg.ldl_factor_ex", "linalg.ldl_solve", "special.airy_ai"),
}
# On integers.
REFUSED |= {
    f"nn.functional.{x}" for x in ("avg_pool1d", "avg_pool2d", "avg_pool3d", "local_response_norm")
}


def share_of(dtype):
    return [
        pytest.param(op, dtype, id=f"{name}-{dtype}")
        for name, op in ops_of(dtype).items()
        if zlib.crc32(f"{name}{dtype}".encode()) % (SHARES * (1 if dtype is torch.float32 else 3))
        == torch.torch_version.Version(torch.__version__).minor % SHARES
    ]


@pytest.mark.parametrize("op, dtype", share_of(torch.float32) + share_of(torch.int64))
def test_an_op_agrees_with_the_cpu_or_is_refused(op, dtype):
    verdict, why = check_op(op, dtype, most_samples=3)
    assert verdict == "passes" or (verdict == "refused" and op.full_name in REFUSED), why


def test_the_check_rejects_a_slightly_wrong_row(monkeypatch):
    from tensorwire_torch._eager.unlisted import kernel_of

    kernel = kernel_of(torch.ops.aten.tanh_backward.default)
    lower = kernel._lower
    monkeypatch.setattr(kernel, "_lower", lambda *args: lower(*args) * 1.001)
    assert check_op(ops_of(torch.float32)["tanh"], torch.float32)[0] == "wrong"
