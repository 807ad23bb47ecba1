"""Modules, layers and ops for neural nets. Channels come last."""

from ._attention import *
from ._dropout import dropout as dropout
from ._images import *
from ._layers import *
from ._lora import *
from ._module import Module as Module, Sequential as Sequential
from ._norms import *
from ._ops import *
from ._recurrent import *
