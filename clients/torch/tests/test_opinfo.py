"""A seeded part of PyTorch's own samples. `opinfo.py` runs them all."""

import zlib

import pytest
import torch
from opinfo import check_op, ops_of
from opinfo_refusals import REFUSED

# Each version of PyTorch takes another share of the ops.
SHARES = 4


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
