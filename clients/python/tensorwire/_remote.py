"""Tapes and traced functions on the server, which are freed as tensors are."""

from ._session import Session


class Remote:
    def __init__(self, session: Session, id: int | None = None) -> None:
        self.session = session
        self.id = next(session.channel.ids) if id is None else id

    def __del__(self) -> None:
        self.session.channel.freed.append(self.id)
