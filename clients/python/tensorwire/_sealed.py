"""Python would quietly accept a setting that nothing reads."""

from __future__ import annotations

import sys


class Sealed:
    """Its public attributes can be set only by its own methods, or through a property."""

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_") and not hasattr(getattr(type(self), name, None), "__set__"):
            caller = sys._getframe(1)
            is_ours = caller.f_globals.get("__name__", "").startswith("tensorwire.")
            if not is_ours and caller.f_locals.get("self") is not self:
                raise AttributeError(self._why_sealed(name))
        object.__setattr__(self, name, value)

    def _why_sealed(self, name: str) -> str:
        kind = type(self).__name__
        return f"setting {kind}.{name} would have no effect; give settings when you make it"
