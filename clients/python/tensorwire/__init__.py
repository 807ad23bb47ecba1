"""The Python client of tensorwire: tensors, gradients and traced functions on a server."""

import sys as _sys
from math import e as e, inf as inf, nan as nan, pi as pi

from . import (
    _spellings,
    data as data,
    distribute as distribute,
    fft as fft,
    io as io,
    linalg as linalg,
    nn as nn,
    onnx as onnx,
    optim as optim,
    random as random,
    raw as raw,
)
from ._arrays import (
    arange as arange,
    broadcast_shapes as broadcast_shapes,
    clip as clip,
    diff as diff,
    einsum as einsum,
    repeat as repeat,
    searchsorted as searchsorted,
)
from ._connect import connect as connect, default_session as default_session, devices as devices
from ._control import cond as cond, while_loop as while_loop
from ._creation import (
    array as array,
    asarray as asarray,
    astype as astype,
    from_dlpack as from_dlpack,
)
from ._custom_gradient import custom_gradient as custom_gradient
from ._devices import device as device
from ._dtype_functions import (
    can_cast as can_cast,
    finfo as finfo,
    iinfo as iinfo,
    isdtype as isdtype,
    result_type as result_type,
)
from ._dtypes import *
from ._errors import *
from ._forward import ForwardAccumulator as ForwardAccumulator, jvp as jvp
from ._function import Function as Function, function as function
from ._gradient_check import (
    GradientCheckError as GradientCheckError,
    check_gradients as check_gradients,
)
from ._inspection import __array_namespace_info__ as __array_namespace_info__
from ._kept import attach as attach, forget as forget, keep as keep, kept as kept
from ._nest import register_nest as register_nest
from ._numpy_names import *
from ._ops import *
from ._profile import Profile as Profile, profile as profile
from ._publish import publish as publish
from ._published import (
    PublishedFunction as PublishedFunction,
    published as published,
    unpublish as unpublish,
)
from ._session import Session as Session
from ._spec import TensorSpec as TensorSpec
from ._tape import GradientTape as GradientTape, grad as grad, value_and_grad as value_and_grad
from ._tensor import Tensor as Tensor
from ._transforms import (
    autocast as autocast,
    checkpoint as checkpoint,
    hessian as hessian,
    jacobian as jacobian,
    scan as scan,
    vmap as vmap,
)
from ._variable import Variable as Variable
from .raw import shape as shape

newaxis = None

__array_api_version__ = "2025.12"
__version__ = "0.1.0"

_spellings.install(_sys.modules[__name__])
