"""Looks after files in storage, and moves them to and from this machine."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias, overload
from urllib.parse import quote, unquote, urlencode

from .. import _errors
from .._connect import default_session
from .._progress import on_server, showing

Uri: TypeAlias = "str | os.PathLike[str]"

DOWNLOADED_AT_ONCE = 32 << 20


@dataclass(frozen=True)
class FileStat:
    """`uri` is in full. `signature` changes whenever the contents do."""

    uri: str
    kind: Literal["file", "folder"]
    size: int
    signature: str


@dataclass(frozen=True)
class PathStatus:
    """True if the path exists. `code` is "OK", or else that of the error that using it gives."""

    uri: str
    code: str
    message: str

    def __bool__(self) -> bool:
        return self.code == "OK"


def as_uri(uri: Uri) -> str:
    if not isinstance(uri, str | os.PathLike):
        raise _errors.DTypeError(f"needs a URI or a path, got a {type(uri).__name__}")
    return os.fspath(uri)


def _ask(*command: object) -> Any:
    return default_session().channel.ask(*command)


def list_folder(uri: Uri = ".") -> list[str]:
    """The names in a folder, sorted."""
    return list(_ask("list", as_uri(uri)))


def glob(pattern: Uri) -> list[str]:
    """The full URIs that match `*`, `?` and `[a-z]`, none of which crosses a slash."""
    return list(_ask("glob", as_uri(pattern)))


def stat(uri: Uri) -> FileStat:
    """What is known of a file or folder without reading it."""
    facts = _ask("stat", as_uri(uri))
    return FileStat(facts["uri"], facts["kind"], int(facts["size"]), facts["signature"])


@overload
def exists(uris: Uri) -> bool: ...  # type: ignore[overload-overlap]
@overload
def exists(uris: Iterable[Uri]) -> list[PathStatus]: ...
def exists(uris: Uri | Iterable[Uri]) -> bool | list[PathStatus]:
    """For one URI, whether it exists; it raises if that cannot be told. For several, statuses."""
    if isinstance(uris, str | os.PathLike):
        [error] = _ask("exist", [as_uri(uris)])
        if error and error["code"] not in ("NOT_FOUND", "FAILED_PRECONDITION"):
            raise _errors.from_wire(error)
        return not error
    names = [as_uri(uri) for uri in uris]
    errors = [error or {"code": "OK", "message": ""} for error in _ask("exist", names)]
    return [PathStatus(x, e["code"], e["message"]) for x, e in zip(names, errors, strict=True)]


def rename(source: Uri, target: Uri) -> None:
    """Moves a file over any other, between storage roots too."""
    _ask("rename", as_uri(source), as_uri(target))


def delete(uri: Uri, *, recursive: bool = False) -> None:
    """Deletes a file or an empty folder or, with `recursive`, a folder and all that is in it."""
    _ask("delete", as_uri(uri), {"recursive": bool(recursive)})


def _has_escapes(uri: str) -> bool:
    return uri.lower().startswith(("file://", "https://"))


def _inside(folder: str, name: str) -> str:
    written = quote(name) if _has_escapes(folder) else name
    return f"{folder.removesuffix('/') if folder else '.'}/{written}"


def _name_of(uri: str) -> str:
    return Path(unquote(uri) if _has_escapes(uri) else uri).name


def upload(path: str | os.PathLike[str], uri: Uri) -> None:
    """Copies a file or folder of this machine to storage. Each file arrives whole or not at all."""
    source, target = Path(path).expanduser(), as_uri(uri)
    if source.is_dir():
        for child in sorted(source.iterdir()):
            upload(child.absolute(), _inside(target, child.name))
        return
    if target.rpartition("/")[2] in ("", "."):
        target = _inside(target, source.name)
    session = default_session()
    route = f"{session.channel.path}/file?{urlencode({'uri': target})}"
    with source.open("rb") as file, showing(f"uploading {source}", on_server(session)):
        # Neither an empty file nor a pipe can be mapped.
        has_size = os.fstat(file.fileno()).st_size > 0
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if has_size else file.read()
        session.channel.transfer("PUT", route, memoryview(data), "application/octet-stream")


def download(uri: Uri, path: str | os.PathLike[str]) -> None:
    """Copies a file or folder of storage to here. Each file arrives whole or not at all."""
    facts, target = stat(uri), Path(path).expanduser()
    if facts.kind == "file":
        is_folder = target.is_dir() or os.fspath(path).endswith(("/", os.sep))
        _download_file(facts, target / _name_of(facts.uri) if is_folder else target)
        return
    target.mkdir(parents=True, exist_ok=True)
    for name in list_folder(facts.uri):
        if Path(name).name != name or name == "..":
            raise _errors.InvalidArgumentError(f"{facts.uri}: {name!r} cannot name a file here")
        download(_inside(facts.uri, name), target.absolute() / name)


def _download_file(facts: FileStat, target: Path) -> None:
    channel = default_session().channel
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".tensorwire-partial-{os.urandom(8).hex()}")
    buffer = memoryview(bytearray(min(facts.size, DOWNLOADED_AT_ONCE)))
    done = 0
    try:
        with (
            partial.open("xb") as file,
            showing(f"downloading {target}", lambda: (done, facts.size)),
        ):
            while part := buffer[: facts.size - done]:
                query = {"uri": facts.uri, "signature": facts.signature, "offset": done}
                route = f"{channel.path}/file?{urlencode({**query, 'length': len(part)})}"
                channel.transfer("GET", route, into=part)
                done += file.write(part)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
