"""Files and checkpoints in the server's storage. Values do not pass through the client."""

from . import _files
from ._checkpoints import CheckpointReader as CheckpointReader, load as load, save as save
from ._files import (
    FileStat as FileStat,
    PathStatus as PathStatus,
    delete as delete,
    download as download,
    exists as exists,
    glob as glob,
    rename as rename,
    stat as stat,
    upload as upload,
)
from ._manager import CheckpointManager as CheckpointManager

list = _files.list_folder
