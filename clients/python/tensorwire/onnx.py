"""ONNX models. The server imports one as an ordinary function, and exports any function as one."""

from ._onnx_export import export as export
from ._onnx_import import Model as Model, load as load
