"""Parameters that a hook replaces or resizes, as in Gaussian splatting: Adam's state, and loading."""

from collections.abc import Mapping
from typing import Any

import torch
from jaxtyping import Int
from torch import Tensor, nn


def carried_over(moment: Tensor, old: Tensor, new: Tensor) -> Tensor:
    """What the optimiser knew of `old`, for `new`. A row is known by its values, wherever it went."""
    if old.shape[1:] != new.shape[1:] or not old.numel() or not new.ndim:
        return moment if old.shape == new.shape else torch.zeros_like(new)
    sources = _sources(old.reshape(len(old), -1), new.reshape(len(new), old[0].numel()))
    return torch.cat([moment, torch.zeros_like(moment[:1])])[sources]


def _sources(old: Tensor, new: Tensor) -> Int[Tensor, "new"]:
    """For each new row, the old one that it copies; else that in its place, if none was dropped; else −1."""
    names = torch.cat([old, new]).unique(dim=0, return_inverse=True)[1]
    places = torch.arange(len(names), device=old.device)
    copied = torch.full_like(names, -1).scatter_reduce(0, names[: len(old)], places[: len(old)], "amax")
    copied, own = copied[names[len(old) :]], places[: len(new)]
    stays = (own < len(old)) & ((names[own] == names[len(old) :]) | ((copied < 0) & (len(new) >= len(old))))
    return own.where(stays, copied)


def load_model(model: nn.Module, state: Mapping[str, Any]) -> None:
    """From a trainer's state. Only what a hook resized may have another shape than it was built with."""
    tensors = dict(model.named_parameters()) | dict(model.named_buffers())
    for name in tensors.keys() & set(state.get("resized", ())):
        tensors[name].data = tensors[name].new_empty(state["model"][name].shape)
    model.load_state_dict(state["model"])


def shapes_of(model: nn.Module) -> dict[str, torch.Size]:
    return {name: values.shape for name, values in model.state_dict().items()}
