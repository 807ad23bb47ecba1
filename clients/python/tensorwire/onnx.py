"""ONNX models."""

from ._onnx_export import export as export
