"""Names that NumPy, PyTorch or TensorFlow have and we lack. Each raises with what to write."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any, NoReturn

from ._tensor import Tensor

# A line is some names, and what stands for them. A name that we have elsewhere needs none.
_ANYWHERE = """
cat column_stack dstack append: tw.concat or tw.stack
chunk tensor_split hsplit vsplit: tw.split or tw.array_split, which count parts and not their size
unbind: tw.unstack
permute: x.transpose(*axes)
t: x.T
view view_as reshape_as unflatten: x.reshape
flatten: x.flatten()
unsqueeze: tw.expand_dims or x[None]
expand expand_as: tw.broadcast_to
repeat_interleave: tw.repeat
movedim rollaxis: tw.moveaxis
fliplr flipud reverse rot90: tw.flip
narrow slice delete: x[start:stop] or x[mask]
gather: tw.take_along_axis for PyTorch's, or tw.take for TensorFlow's
index_select gather_nd: tw.take or x[rows, columns]
masked_select boolean_mask compress extract: x[mask]
masked_fill select piecewise: tw.where(mask, value, x)
put index_put scatter_nd tensor_scatter_nd_update: x[indices] = values
scatter_add index_add: tw.scatter with mode="add"
clamp clamp_min clamp_max clip_by_value: tw.clip
cast type type_as: x.astype(dtype)
detach: tw.stop_gradient
clone copy: x.copy()
numel nelement size: x.size
dim ndim ndimension rank: x.ndim
mm bmm mv: x1 @ x2
inner vdot: tw.vecdot or tw.tensordot
kron: tw.einsum
inverse: tw.linalg.inv
lstsq: tw.linalg.pinv(a) @ b
solve_triangular triangular_solve cholesky_solve: tw.linalg.solve
logdet: tw.linalg.slogdet
mul: x1 * x2
div: x1 / x2
sub: x1 - x2
neg: -x
eq ne lt le gt ge: ==, !=, <, <=, > or >=
exp2: 2 ** x
ptp: x.max() - x.min()
partition argpartition kthvalue: tw.top_k or tw.sort
nanargmax nanargmin: tw.argmax or tw.argmin of tw.nan_to_num
digitize bucketize: tw.searchsorted
flatnonzero: tw.nonzero(x.ravel())[0]
histc: tw.histogram
convolve correlate: tw.nn.conv1d
normalize l2_normalize: x / tw.linalg.norm(x, axis=-1, keepdims=True)
backward: tw.grad, tw.value_and_grad or tw.GradientTape
"""

_OF_TENSORS = """
float double half long int bool: x.astype(dtype)
to: x.astype(dtype) or x.to_device(device)
cuda: x.to_device("GPU:0")
cpu eval: x.numpy() to read it
tobytes tofile: x.numpy() first
contiguous: x itself, since the server chooses layouts
values indices: tw.max and tw.argmax, or tw.sort and tw.argsort, which give one tensor each
grad grad_fn: tw.grad, tw.value_and_grad or tw.GradientTape
requires_grad requires_grad_: a tw.Variable, module.freeze(), tape.watch(x) or tw.stop_gradient(x)
data value: x.numpy() to read it, or variable.assign(value) to set it
assign assign_add assign_sub copy_: x[...] = value, or a tw.Variable
zero_ fill_: x.fill(value)
add_ sub_ mul_ div_: +=, -=, *= or /=
at: x[key] = value, on x.copy() to keep the old one
flat: x.ravel()
get_shape: x.shape
set_shape: tw.ensure_shape
element_size: x.itemsize
new_zeros new_ones new_full: tw.zeros, tw.ones or tw.full with dtype=x.dtype
split: tw.split(x, parts), which counts parts and not their size
block_until_ready: x.numpy() or session.sync()
"""

_OF_MODULES = """
tensor as_tensor from_numpy constant convert_to_tensor ascontiguousarray: tw.asarray
ndarray: tw.Tensor
dtype: tw.DType
float double half: tw.float32, tw.float64 or tw.float16
int int_ long: tw.int64
bool_: tw.bool
testing: np.testing, which takes tensors
keras: tw.nn.Module and the layers of tw.nn
range: tw.arange
fill: tw.full
identity: tw.eye for NumPy's, or x.copy() for TensorFlow's
logspace geomspace: 10 ** tw.linspace(...)
rand random random_sample rand_like uniform_: tw.random.uniform(shape)
randn standard_normal randn_like truncated_normal normal_: tw.random.normal(shape)
randint: tw.random.integers(shape, low, high)
randperm shuffle: tw.random.permutation
choice: x[tw.random.integers(count, len(x))], or tw.random.permutation(x)[:count]
multinomial: tw.random.categorical, which takes logits
bernoulli binomial: tw.random.uniform(shape) < p
manual_seed set_seed default_rng RandomState Generator PRNGKey key: tw.random.seed
no_grad inference_mode: nothing, since only tw.grad and tapes record
autograd: tw.grad, tw.value_and_grad or tw.GradientTape
compile jit: tw.function
cuda: tw.devices() or tw.device("GPU:0")
math: the functions of tw itself
functional F: the functions of tw.nn itself
Parameter: tw.Variable
nll_loss CrossEntropyLoss: tw.nn.cross_entropy(logits, labels)
sparse_softmax_cross_entropy_with_logits: tw.nn.sparse_softmax_cross_entropy(logits, labels)
softmax_cross_entropy_with_logits: tw.nn.softmax_cross_entropy(logits, labels)
sigmoid_cross_entropy_with_logits BCEWithLogitsLoss: tw.nn.sigmoid_cross_entropy(logits, labels)
binary_cross_entropy_with_logits: tw.nn.sigmoid_cross_entropy(logits, labels)
mse_loss MSELoss: tw.nn.squared_error(predictions, targets).mean()
l1_loss: abs(predictions - targets).mean()
smooth_l1_loss: tw.nn.huber_loss
swish: tw.nn.silu
bias_add: x + b
ModuleList ModuleDict ParameterList ParameterDict: a plain list or dict
Dense: tw.nn.Linear
BatchNorm1d BatchNorm2d BatchNorm3d: tw.nn.BatchNorm
InstanceNorm1d InstanceNorm2d InstanceNorm3d: tw.nn.InstanceNorm
TransformerEncoderLayer TransformerEncoder Transformer: tw.nn.TransformerBlock
Buffer: self.register_buffer(name, value)
init: variable.assign(tw.random.normal(variable.shape))
lr_scheduler schedules: a schedule as `lr`, such as tw.optim.warmup_cosine
utils clip_grad_norm_: an optimiser's `clip_norm=`
interpolate upsample: tw.nn.resize
embedding_lookup: tw.nn.embedding(table, ids)
conv_transpose2d: tw.nn.conv2d_transpose
max_pool: tw.nn.max_pool2d
adaptive_avg_pool2d: x.mean((1, 2)), since channels come last
DataLoader TensorDataset: tw.data.from_tensor_slices(tensors).shuffle().batch(size)
"""

_NAMESPACES = ("nn", "linalg", "random", "fft", "io", "data", "optim")


def _parsed(table: str) -> dict[str, str]:
    lines = (line.partition(": ") for line in table.strip().splitlines())
    return {name: spelling for names, _, spelling in lines for name in names.split()}


def _plain(name: str) -> str:
    """So that `topk`, `is_nan` and `reduce_sum` find `top_k`, `isnan` and `sum`."""
    return name.removeprefix("reduce_").replace("_", "").lower()


def _offered(root: ModuleType, namespaces: tuple[str, ...]) -> list[tuple[str, str]]:
    """Each public function's or class's name, and its whole path."""
    modules = {"tw": root, **{f"tw.{name}": getattr(root, name) for name in namespaces}}
    return [
        (name, f"{path}.{name}")
        for path, module in modules.items()
        for name in vars(module).get("__all__", vars(module))
        if name[0] != "_" and callable(getattr(module, name))
    ]


def _of_module(root: ModuleType, module: ModuleType, name: str) -> NoReturn:
    message = f"module {module.__name__!r} has no attribute {name!r}"
    if name[:1] != "_":
        alike = [pair for pair in _offered(root, _NAMESPACES) if _plain(pair[0]) == _plain(name)]
        found = min(alike, key=lambda pair: pair[0] != name)[1] if alike else None
        if spelling := _parsed(_ANYWHERE + _OF_MODULES[1:]).get(name, found):
            message += f"; use {spelling}"
    raise AttributeError(message)


class _Absent:
    """Stands in for `__getattr__`, which would make every op a third slower in Python 3.11."""

    def __init__(self, name: str, spelling: str) -> None:
        self.reason = f"has no attribute {name!r}; use {spelling}"
        self.__doc__ = f"Absent; use {spelling}."

    def __get__(self, tensor: object, kind: type) -> NoReturn:
        raise AttributeError(f"a {kind.__name__} {self.reason}")


class _Unsettable(_Absent):
    def __set__(self, tensor: object, value: object) -> NoReturn:
        self.__get__(tensor, type(tensor))


def _present(tensor: Any) -> list[str]:
    return [name for name in object.__dir__(tensor) if type(vars(Tensor).get(name)) not in _HIDDEN]


_HIDDEN = (_Absent, _Unsettable)


def install(root: ModuleType) -> None:
    """Call it once the package has all its names."""
    for module in (root, *(getattr(root, name) for name in _NAMESPACES)):
        vars(module).setdefault("__getattr__", functools.partial(_of_module, root, module))
    functions = [pair for pair in _offered(root, ("nn", "linalg")) if pair[0].islower()]
    spellings = {"topk": "tw.top_k", **dict(reversed(functions))}
    for name, spelling in (spellings | _parsed(_ANYWHERE + _OF_TENSORS[1:])).items():
        if not hasattr(Tensor, name):
            kind = _Unsettable if name == "requires_grad" else _Absent
            setattr(Tensor, name, kind(name, spelling))
    Tensor.__dir__ = _present  # type: ignore[method-assign,assignment]
