"""Files and checkpoints in the server's storage. Values do not pass through the client."""

from ._checkpoints import CheckpointReader, load, save
from ._files import (
    FileStat,
    PathStatus,
    delete,
    download,
    exists,
    glob,
    list_folder as list,
    rename,
    stat,
    upload,
)
from ._manager import CheckpointManager

__all__ = [
    "CheckpointManager",
    "CheckpointReader",
    "FileStat",
    "PathStatus",
    "delete",
    "download",
    "exists",
    "glob",
    "list",
    "load",
    "rename",
    "save",
    "stat",
    "upload",
]
