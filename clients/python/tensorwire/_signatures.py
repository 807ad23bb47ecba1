"""The server's answers for the ops that a session has met, like prepared statements."""

from __future__ import annotations

import itertools
from typing import NamedTuple, TypeAlias

from ._spec import Spec

# An op's name, attrs and device scope, then each tensor operand's spec or each scalar's type.
Key: TypeAlias = tuple[object, ...]


class Prepared(NamedTuple):
    slot: int
    outputs: tuple[Spec, ...]
    # For each scalar that becomes an integer: its position, and the least and greatest value.
    ranges: tuple[tuple[int, int, int], ...]
    # The op may fail later, so the server wants to know the user's line.
    located: bool


class SignatureCache(dict[Key, Prepared]):
    """Bounded by the server's slots, which are used again in turn."""

    def __init__(self, slots: int) -> None:
        super().__init__()
        self._count = slots
        self._slots = itertools.cycle(range(slots))
        self._holders: dict[int, object] = {}

    def claim(self, claimant: object) -> int:
        slot = next(self._slots)
        # A slot is given up well before its turn, since another thread may be about to queue it.
        previous = self._holders.pop((slot + self._count // 8) % self._count, None)
        if isinstance(previous, tuple):
            self.pop(previous, None)
        self._holders[slot] = claimant
        return slot

    def keep(self, claimant: object, key: Key, prepared: Prepared) -> None:
        """Does nothing if the slot was claimed again while the answer was on its way."""
        if self._holders.get(prepared.slot) is claimant:
            self._holders[prepared.slot] = key
            self[key] = prepared
