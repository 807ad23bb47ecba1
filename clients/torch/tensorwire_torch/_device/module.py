"""`torch.tw`, which PyTorch and its libraries use as they use `torch.cuda`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch

import tensorwire as tw

from .places import device_names, place_at
from .randomness import generator

# Without it, gradient checkpointing would not save the random state.
_initialized = True


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return True


def _is_in_bad_fork() -> bool:
    return False


def device_count() -> int:
    return len(device_names(tw.default_session()))


def current_device() -> int:
    return 0


def get_device_name(device: torch.device | str | int = 0) -> str:
    """The server's name for it."""
    index = device if isinstance(device, int) else torch.device(device).index or 0
    return device_names(tw.default_session())[index]


@contextlib.contextmanager
def device(device: object) -> Iterator[None]:
    """PyTorch enters it around work on a device. An op runs where its tensors are regardless."""
    yield


def set_device(device: torch.device | str | int) -> None:
    if get_device_name(device) != get_device_name():
        raise NotImplementedError('PyTorch takes "tw" for "tw:0" always; give the device its index')


Stream = torch.Stream
# A session has one queue.
stream = device


def current_stream(device: object = None) -> torch.Stream:
    return torch.accelerator.current_stream()


def synchronize(device: object = None) -> None:
    """Waits for all queued work, and raises a fault that no read has raised."""
    place_at(0).waiting(tw.default_session().sync)


def memory_allocated(device: object = None) -> int:
    """The bytes that the session's tensors take on the server."""
    return place_at(0).waiting(tw.default_session().stats).bytes_in_use


def empty_cache() -> None:
    """Tells the server of the tensors that have been let go, without waiting for their work."""
    tw.default_session().channel.flush()


def manual_seed(seed: int) -> None:
    generator.manual_seed(seed)


manual_seed_all = manual_seed


def initial_seed() -> int:
    return generator.initial_seed()


def get_rng_state(device: object = None) -> torch.Tensor:
    return generator.get_state()


def set_rng_state(new_state: torch.Tensor, device: object = None) -> None:
    generator.set_state(new_state)


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.bfloat16, torch.float16]


def is_bf16_supported() -> bool:
    return True
