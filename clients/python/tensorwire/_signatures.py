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
        # A deferred step claims many slots for one signature, of which it keeps one.
        self._spare: set[int] = set()
        self._claims_since_answer = 0

    def claim(self, claimant: object) -> int | None:
        """None for the end of a long batch, which would otherwise push out its own beginning."""
        if self._claims_since_answer > self._count // 2:
            return None
        self._claims_since_answer += 1
        slot = self._spare.pop() if self._spare else self._next_in_turn()
        self._holders[slot] = claimant
        return slot

    def _next_in_turn(self) -> int:
        slot = next(self._slots)
        # A slot is given up well before its turn, since another thread may be about to queue it.
        # If Ctrl-C got in the way of that, it is given up now.
        for given_up in (slot + self._count // 8) % self._count, slot:
            if isinstance(previous := self._holders.get(given_up), tuple):
                self.pop(previous, None)
            self._holders[given_up] = None
            self._spare.discard(given_up)
        return slot

    def keep(self, claimant: object, slot: int | None, key: Key, answer: Answer | None) -> None:
        """With no answer, the slot is spare. Does nothing if it was claimed again meanwhile."""
        self._claims_since_answer = 0
        if slot is None or self._holders.get(slot) is not claimant:
            return
        if answer is None:
            self._spare.add(slot)
        else:
            self._holders[slot] = key
            self[key] = answer
