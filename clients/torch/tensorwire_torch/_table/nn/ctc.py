"""Connectionist temporal classification (Graves et al., 2006).

A target's _states_ are its labels, with a blank before, between and after them.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import torch

import tensorwire as tw

from ..rows import Out, Sizes, decomposes, defines

Tensor = torch.Tensor


@defines(
    "ctc_paths(Tensor emissions, Tensor may_skip) -> Tensor",
    lambda x, _: x.new_empty(x.shape[0] + 1, *x.shape[1:]),
)
def ctc_paths(out: Out, emissions: tw.Tensor, may_skip: tw.Tensor) -> tw.Tensor:
    """The log-probability of being in each state, at the start and after each step."""

    def shifted(x: tw.Tensor, by: int) -> tw.Tensor:
        return tw.raw.crop(tw.raw.pad(x, -math.inf, (0, by), 0), 0, (0, by))

    is_first = tw.raw.positions(may_skip, axis=1) == 0
    paths = [tw.where(is_first, tw.zeros_like(may_skip, dtype=out.dtype), -math.inf)]
    for step in range(emissions.shape[0]):
        last = paths[-1]
        skipping = tw.where(may_skip, shifted(last, 2), -math.inf)
        arriving = tw.logaddexp(tw.logaddexp(last, shifted(last, 1)), skipping)
        paths.append(arriving + tw.take(emissions, step, axis=0))
    return tw.stack(paths)


def _check(scores: Tensor, targets: Tensor, steps: Sizes, lengths: Sizes, blank: int) -> None:
    most_steps, batch, classes = scores.shape
    if not 0 <= blank < classes:
        raise RuntimeError(f"ctc_loss: blank must be one of the {classes} classes, got {blank}")
    if not len(steps) == len(lengths) == batch:
        raise RuntimeError(f"ctc_loss: needs an input and a target length for each of {batch}")
    if min(*steps, *lengths) < 0 or max(steps) > most_steps:
        raise RuntimeError(f"ctc_loss: needs lengths from 0, and inputs of at most {most_steps}")
    fits = sum(lengths) == len(targets) if targets.ndim == 1 else max(lengths) <= targets.shape[1]
    if not fits:
        raise RuntimeError(
            f"ctc_loss: targets of shape {list(targets.shape)} cannot have lengths {list(lengths)}"
        )


def _states(scores: Tensor, targets: Tensor, lengths: Sizes, blank: int) -> tuple[Tensor, Tensor]:
    """The class of each state, `[batch, states]`, and each target's last state, `[batch, 1]`."""
    spans = lengths if targets.ndim == 1 else [targets.shape[1]] * len(lengths)
    starts = [0, *itertools.accumulate(spans)][:-1]
    first, length = torch.tensor([starts, list(lengths)]).to(scores.device)[..., None]
    at = torch.arange(2 * max(lengths) + 1, device=scores.device)
    labels = torch.constant_pad_nd(targets.to(scores.device).long().flatten(), (0, 1), blank)
    return labels[torch.where((at % 2 == 1) & (at < 2 * length), first + at // 2, -1)], 2 * length


def _emissions(scores: Tensor, states: Tensor, last: Tensor) -> Tensor:
    is_state = torch.arange(states.shape[1], device=states.device) <= last
    return torch.where(is_state, scores.gather(2, states.expand(len(scores), -1, -1)), -math.inf)


def _paths(emissions: Tensor, states: Tensor) -> Any:
    """A path may skip the blank between two labels that differ."""
    is_label = torch.arange(states.shape[1], device=states.device) % 2 == 1
    return torch.ops.tensorwire.ctc_paths(emissions, is_label & (states != states.roll(2, 1)))


@decomposes("_ctc_loss")
def ctc_loss(
    scores: Tensor,
    targets: Tensor,
    steps: Sizes,
    lengths: Sizes,
    blank: int = 0,
    zero_infinity: bool = False,
) -> tuple[Tensor, Tensor]:
    _check(scores, targets, steps, lengths, blank)
    states, last = _states(scores, targets, lengths, blank)
    paths = _paths(_emissions(scores, states, last), states)
    items, at = (torch.arange(size, device=scores.device) for size in states.shape)
    final = paths[torch.tensor(steps).to(scores.device), items]
    losses = -torch.where((at == last) | (at == last - 1), final, -math.inf).logsumexp(1)
    return losses, paths[1:].transpose(0, 1).contiguous()


@decomposes("_ctc_loss_backward")
def ctc_loss_backward(
    upstream: Tensor,
    scores: Tensor,
    targets: Tensor,
    steps: Sizes,
    lengths: Sizes,
    losses: Tensor,
    paths: Tensor,
    blank: int,
    zero_infinity: bool = False,
) -> Tensor:
    """As in PyTorch, it is the gradient of the logits whose `log_softmax` the scores are."""
    states, last = _states(scores, targets, lengths, blank)
    emissions, counts = _emissions(scores, states, last), torch.tensor(steps).to(scores.device)
    times, items, at = (torch.arange(size, device=scores.device) for size in emissions.shape)
    # The paths to the end are those from the start, with each item's steps and states reversed.
    steps_left, states_left = (counts - 1 - times[:, None])[..., None], last - at
    reverse = steps_left.clamp(min=0), items[:, None], states_left.clamp(min=0)
    onward = _paths(emissions[reverse], states.gather(1, reverse[2]))[1:][reverse]
    through = (paths.transpose(0, 1) + onward - emissions + losses[:, None]).exp()
    through = torch.where(emissions == -math.inf, 0, through)
    seen = torch.zeros_like(scores).scatter_add(2, states.expand_as(through), through)
    gradient = (scores.exp() - seen) * upstream[:, None]
    gradient = torch.where(losses[:, None] == math.inf, 0 if zero_infinity else math.nan, gradient)
    return torch.where(steps_left >= 0, gradient, 0)


@decomposes("_ctc_loss.Tensor", reads=True)
def ctc_loss_of_tensors(
    scores: Tensor, targets: Tensor, steps: Tensor, lengths: Tensor, *rest: Any
) -> tuple[Tensor, Tensor]:
    return ctc_loss(scores, targets, steps.tolist(), lengths.tolist(), *rest)


@decomposes("_ctc_loss_backward.Tensor", reads=True)
def ctc_loss_backward_of_tensors(
    upstream: Tensor, scores: Tensor, targets: Tensor, steps: Tensor, lengths: Tensor, *rest: Any
) -> Tensor:
    return ctc_loss_backward(upstream, scores, targets, steps.tolist(), lengths.tolist(), *rest)
