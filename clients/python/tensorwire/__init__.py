"""The Python client of tensorwire: tensors, gradients and traced functions on a server."""

from . import (
    data as data,
    distribute as distribute,
    fft as fft,
    io as io,
    linalg as linalg,
    nn as nn,
    optim as optim,
    random as random,
    raw as raw,
)
from ._arrays import (
    arange as arange,
    broadcast_arrays as broadcast_arrays,
    broadcast_shapes as broadcast_shapes,
    diff as diff,
    meshgrid as meshgrid,
    pad as pad,
    repeat as repeat,
    searchsorted as searchsorted,
)
from ._connect import connect as connect, default_session as default_session, devices as devices
from ._constants import e as e, inf as inf, nan as nan, newaxis as newaxis, pi as pi
from ._control import cond as cond, while_loop as while_loop
from ._creation import asarray as asarray, astype as astype
from ._custom_gradient import custom_gradient as custom_gradient
from ._devices import device as device
from ._dlpack import from_dlpack as from_dlpack
from ._dtype_functions import (
    can_cast as can_cast,
    finfo as finfo,
    iinfo as iinfo,
    isdtype as isdtype,
    result_type as result_type,
)
from ._dtypes import (
    DType as DType,
    bfloat16 as bfloat16,
    bool as bool,
    complex64 as complex64,
    complex128 as complex128,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    uint8 as uint8,
    uint16 as uint16,
    uint32 as uint32,
    uint64 as uint64,
)
from ._elementwise import clip as clip, pow as pow
from ._errors import (
    AbortedError as AbortedError,
    AlreadyExistsError as AlreadyExistsError,
    AxisError as AxisError,
    CancelledError as CancelledError,
    CopyNeededError as CopyNeededError,
    DataLossError as DataLossError,
    DeadlineExceededError as DeadlineExceededError,
    DTypeError as DTypeError,
    Error as Error,
    FailedPreconditionError as FailedPreconditionError,
    InternalError as InternalError,
    InvalidArgumentError as InvalidArgumentError,
    NotFoundError as NotFoundError,
    OutOfRangeError as OutOfRangeError,
    PermissionDeniedError as PermissionDeniedError,
    ResourceExhaustedError as ResourceExhaustedError,
    ScalarOverflowError as ScalarOverflowError,
    ServerRestarted as ServerRestarted,
    SessionExpired as SessionExpired,
    SessionLost as SessionLost,
    UnauthenticatedError as UnauthenticatedError,
    UnavailableError as UnavailableError,
    UnimplementedError as UnimplementedError,
)
from ._forward import ForwardAccumulator as ForwardAccumulator, jvp as jvp
from ._function import Function as Function, function as function
from ._gradient_check import (
    GradientCheckError as GradientCheckError,
    check_gradients as check_gradients,
)
from ._inspection import __array_namespace_info__ as __array_namespace_info__
from ._ops import *
from ._products import einsum as einsum, tensordot as tensordot
from ._profile import Profile as Profile, profile as profile
from ._publish import (
    PublishedFunction as PublishedFunction,
    publish as publish,
    published as published,
    unpublish as unpublish,
)
from ._session import Session as Session
from ._sizes import shape as shape
from ._spec import TensorSpec as TensorSpec
from ._tape import GradientTape as GradientTape, grad as grad, value_and_grad as value_and_grad
from ._tensor import Tensor as Tensor
from ._variable import Variable as Variable

__array_api_version__ = "2025.12"
__version__ = "0.1.0"
