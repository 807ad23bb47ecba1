"""Runs PyTorch programs on a tensorwire server. Importing it adds the device "tw"."""

from ._crossing import from_tensorwire, to_tensorwire
from ._eager.registration import register as _register
from ._eager.unlisted import Fallback, allow_fallback
from ._graphs.converting import Converted, convert

__all__ = ["Converted", "Fallback", "allow_fallback", "convert", "from_tensorwire", "to_tensorwire"]
__version__ = "0.1.0"

_register()
