"""Keeps a resumed run from splitting its rows anew, and then testing on what it trained on.

A shuffle with no seed draws one, and a new process may draw another. So a checkpoint notes the
drawn seeds that split a dataset, and a run that resumes from it must split by the same ones.
"""

from __future__ import annotations

import weakref
from dataclasses import dataclass, field

from .. import _errors
from .._session import Session


@dataclass(eq=False)
class Shuffle:
    """Lives as long as any dataset that is made from it."""

    seed: int
    is_drawn: bool


@dataclass
class Splits:
    """One session's."""

    _shuffles: weakref.WeakSet[Shuffle] = field(default_factory=weakref.WeakSet)
    # Those of the restored checkpoint that have not been used since.
    _awaited: set[int] = field(default_factory=set)

    def seeds_to_save(self) -> list[int]:
        return sorted(self._awaited | {x.seed for x in self._shuffles if x.is_drawn})

    def add(self, shuffles: tuple[Shuffle, ...]) -> None:
        self._awaited = _unmatched(self._awaited, [x for x in shuffles if x not in self._shuffles])
        self._shuffles.update(shuffles)

    def require_match(self, saved: list[int]) -> set[int]:
        return _unmatched(set(saved), list(self._shuffles))

    def resume(self, saved: list[int]) -> None:
        self._awaited = self.require_match(saved)


def _unmatched(saved: set[int], shuffles: list[Shuffle]) -> set[int]:
    left = saved - {x.seed for x in shuffles}
    if left and any(x.is_drawn and x.seed not in saved for x in shuffles):
        seeds = " or ".join(f"seed={seed}" for seed in sorted(left))
        raise _errors.FailedPreconditionError(
            "the checkpoint's run split a shuffle that had no seed, and this run's split would mix "
            f"its parts; to split as it did, give shuffle {seeds}"
        )
    return left


_of_sessions: weakref.WeakKeyDictionary[Session, Splits] = weakref.WeakKeyDictionary()


def splits_of(session: Session) -> Splits:
    return _of_sessions.setdefault(session, Splits())
