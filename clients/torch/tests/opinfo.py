"""Runs PyTorch's own samples of its ops on the CPU and on the `tw` device, and compares them.

    opinfo.py [--samples 6] [--dtype float32] [--part 1/2] [--compile] [NAME...]

An op _passes_ if all its samples agree, in values and in gradients. It is _refused_ if one raises
NotImplementedError, and _wrong_ if one differs or raises anything else.
"""

import argparse
import collections
import contextlib
import random
import time
import traceback
import warnings

import torch
from opinfo_comparisons import comparison_for
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

import tensorwire as tw
import tensorwire_torch  # noqa: F401


def ops_of(dtype):
    return {op.full_name: op for op in op_db if dtype in op.supported_dtypes("cpu")}


def moved(x):
    """To the device, with the same strides and the same storage around it."""
    if isinstance(x, torch.device) or (isinstance(x, str) and x == "cpu"):
        return "tw"
    if not isinstance(x, torch.Tensor):
        return x
    if x.layout is not torch.strided or x.is_conj() or x.is_neg():
        return x.detach().to("tw").requires_grad_(x.requires_grad)
    whole = torch.empty(0, dtype=x.dtype).set_(x.untyped_storage()).to("tw")
    view = whole.as_strided(x.shape, x.stride(), x.storage_offset())
    return view.detach().requires_grad_(x.requires_grad)


def kind(x):
    return torch.complex64 if x.is_complex() else torch.float32


def outcome(function, given, comparison):
    """The results, and the gradients of a weighted sum of them."""
    first, args, kwargs = given
    results = comparison.canonical(function(first, *args, **kwargs), given)
    sources = [x for x in tree_leaves(given) if isinstance(x, torch.Tensor) and x.requires_grad]
    targets = [x for x in tree_leaves(results) if isinstance(x, torch.Tensor) and x.requires_grad]
    if not (sources and targets and comparison.gradients):
        return results, []
    generator = torch.Generator().manual_seed(1)
    weights = [
        torch.randn(x.shape, dtype=kind(x), generator=generator).to(x.device, x.dtype)
        for x in targets
    ]
    gradients = torch.autograd.grad(targets, sources, weights, materialize_grads=True)
    return results, gradients


def check_sample(op, sample, compiled):
    comparison = comparison_for(op)
    given = (sample.input, sample.args, sample.kwargs)
    remote = comparison.placed(tree_map(moved, given), given)
    try:
        expected = outcome(op, given, comparison)
    except Exception:
        # PyTorch itself cannot run it on this machine.
        return
    if compiled:
        torch._dynamo.reset()
    function = torch.compile(op.op, backend="tensorwire", dynamic=True) if compiled else op
    found = outcome(function, remote, comparison)
    on_host = tree_map(lambda x: x.cpu() if isinstance(x, torch.Tensor) else x, found)
    try:
        comparison.check(on_host, expected, given)
    except AssertionError:
        if not is_nearer_the_truth(op, comparison, on_host, expected, given):
            raise


def is_nearer_the_truth(op, comparison, found, expected, given):
    """Where the CPU's own rounding is what differs, its result in float64 decides."""

    def widened(x):
        is_float = isinstance(x, torch.Tensor) and x.is_floating_point()
        return x.detach().double().requires_grad_(x.requires_grad) if is_float else x

    try:
        exact = tree_leaves(outcome(op, tree_map(widened, given), comparison))
        pairs = zip(exact, tree_leaves(expected), strict=True)
        comparison.check(found, [a.to(b.dtype) for a, b in pairs], given)
    except Exception:
        return False
    return True


def check_op(op, dtype, most_samples=None, compiled=False):
    """Gives "passes", "refused" or "wrong", and why."""
    torch.manual_seed(0)
    differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    differentiable &= dtype.is_floating_point or dtype.is_complex
    samples = list(enumerate(op.sample_inputs("cpu", dtype, requires_grad=differentiable)))
    if most_samples and len(samples) > most_samples:
        samples = random.Random(op.full_name).sample(samples, most_samples)
    verdict = "passes", ""
    for at, sample in samples:
        try:
            with warnings.catch_warnings(action="ignore"):
                check_sample(op, sample, compiled)
        except NotImplementedError as error:
            verdict = "refused", str(error).partition(";")[0]
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            return (
                "wrong",
                f"sample {at}, {sample.summary()}: {error!r} at {where.name}:{where.lineno}",
            )
    return verdict


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="beginnings of the ops' names")
    parser.add_argument("--samples", type=int, help="the most for each op; by default, all")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--part", default="1/1")
    parser.add_argument("--compile", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    dtype, (part, parts) = getattr(torch, args.dtype), map(int, args.part.split("/"))
    ops = [op for name, op in ops_of(dtype).items() if name.startswith(tuple(args.names or [""]))]
    counts = collections.Counter()
    for op in ops[part - 1 :: parts]:
        started = time.perf_counter()
        with contextlib.closing(tw.connect()):
            verdict, why = check_op(op, dtype, args.samples, args.compile)
        counts[verdict] += 1
        if why or time.perf_counter() - started > 5:
            print(
                f"{verdict} {op.full_name} ({time.perf_counter() - started:.0f} s) {why[:600]}",
                flush=True,
            )
    print(dict(counts), f"{counts['passes'] / counts.total():.1%} pass")
    return counts["wrong"] > 0


if __name__ == "__main__":
    raise SystemExit(main())
