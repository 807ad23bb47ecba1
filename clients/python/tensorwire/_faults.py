"""Errors that have come back from the server, and that the user has yet to see."""

from __future__ import annotations

from ._errors import AbortedError, Error

# Past this many messages, errors are only counted, so that a failing loop cannot fill memory.
MOST_KEPT = 1024
MOST_SHOWN = 16


class Faults:
    def __init__(self) -> None:
        self._by_message: dict[str, Error] = {}
        self._unkept = 0

    def __bool__(self) -> bool:
        return bool(self._by_message or self._unkept)

    def add(self, error: Error) -> None:
        if len(self._by_message) < MOST_KEPT:
            self._by_message.setdefault(str(error), error)
        elif str(error) not in self._by_message:
            self._unkept += 1

    def discard(self, error: Error) -> None:
        self._by_message.pop(str(error), None)

    def take(self) -> list[Error]:
        errors = list(self._by_message.values())
        if self._unkept:
            errors.append(AbortedError(f"{self._unkept} further commands failed"))
        self._by_message, self._unkept = {}, 0
        return errors


def together(errors: list[Error]) -> Error:
    """The first error's type, with the messages of them all."""
    first, *others = errors
    if not others:
        return first
    lines = [str(first), *(f"also: {error}" for error in others[:MOST_SHOWN])]
    if len(others) > MOST_SHOWN:
        lines.append(f"and {len(others) - MOST_SHOWN} more")
    return type(first)("\n".join(lines))
