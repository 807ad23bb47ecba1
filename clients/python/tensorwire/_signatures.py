"""The server's answers for the ops that a session has met, like prepared statements."""

from __future__ import annotations

import itertools
from typing import TypeAlias, TypeVar

# An op's name, attrs and device scope, then each tensor operand's spec or each scalar's type.
Key: TypeAlias = tuple[object, ...]
Answer = TypeVar("Answer")


class SignatureCache(dict[Key, Answer]):
    """Bounded by the server's slots, which are used again in turn."""

    def __init__(self, slots: int) -> None:
        super().__init__()
        self._count = slots
        self._slots = itertools.cycle(range(slots))
        self._holders: dict[int, object] = {}

    def claim(self, claimant: object) -> int:
        slot = next(self._slots)
        # A slot is given up well before its turn, since another thread may be about to queue it.
        # If Ctrl-C got in the way of that, it is given up now.
        for given_up in (slot + self._count // 8) % self._count, slot:
            if isinstance(previous := self._holders.get(given_up), tuple):
                self.pop(previous, None)
            self._holders[given_up] = None
        self._holders[slot] = claimant
        return slot

    def keep(self, claimant: object, slot: int, key: Key, answer: Answer) -> None:
        """Does nothing if the slot was claimed again while the answer was on its way."""
        if self._holders.get(slot) is claimant:
            self._holders[slot] = key
            self[key] = answer
