"""The attention masks under which each token of a branching row sees only its own prompt."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

if TYPE_CHECKING:
    from selfprobe.engine.traced.types import Batch
    from selfprobe.models.sites import Layout


def tree_inputs(batch: Batch, dtype: str, device: torch.device) -> dict[str, Any]:
    """The model's arguments for rows that branch."""
    columns = torch.arange(len(batch["tokens"][0]), device=device)
    masks = tree_masks(batch, columns, columns, dtype)
    return {"position_ids": torch.tensor(batch["positions"], device=device), "attention_mask": as_argument(masks)}


def tree_masks(batch: Batch, queries: Tensor, keys: Tensor, dtype: str) -> dict[str, Tensor]:
    """For each kind of layer, [rows, 1, queries, keys]. Those two are columns of the batch."""
    positions = torch.tensor(batch["positions"], dtype=torch.int32, device=keys.device)
    ends = torch.tensor(batch["ends"], device=keys.device)
    # A row is a tree in depth-first order, so a token's descendants are the columns up to its `end`.
    sees = (keys[None, :] <= queries[:, None]) & (queries[:, None] < ends[:, None, keys])
    gaps = positions[:, queries, None] - positions[:, None, keys]
    return masks_of(sees, gaps, max(map(max, batch["positions"])), batch["layout"], dtype)


def masks_of(sees: Tensor, gaps: Tensor, deepest: int, layout: Layout, dtype: str) -> dict[str, Tensor]:
    """An additive mask for each kind of layer. `gaps` are the distances between positions."""
    kind = getattr(torch, dtype)
    windows = {name: window if window and window <= deepest else None for name, window in layout["windows"].items()}
    masks = {}
    for window in set(windows.values()):
        seen = sees & (gaps < window) if window else sees
        masks[window] = torch.zeros_like(seen, dtype=kind).masked_fill_(~seen, torch.finfo(kind).min)[:, None]
    return {name: masks[window] for name, window in windows.items()}


def as_argument(masks: dict[str, Tensor]) -> Tensor | dict[str, Tensor]:
    """Every model takes one mask. Only those with several kinds of layer take one for each."""
    first, *others = masks.values()
    return first if all(mask is first for mask in others) else masks
