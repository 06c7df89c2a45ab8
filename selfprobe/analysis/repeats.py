"""Items that are the same forward passes as others. They are one observation, however often they are run."""

import numpy as np

_WITHOUT_DRAWS = {"scale", "concept", "flipped"}
_ROUNDING = 2e-5
"""In nats: how far one pass can differ from itself in another batch, in float32."""


def has_draws(edits: dict[str, float]) -> bool:
    """Whether any of these perturbations, at these strengths, may differ from item to item."""
    return any(strength and kind not in _WITHOUT_DRAWS for kind, strength in edits.items())


def repeated(prompts: np.ndarray, readings: np.ndarray | None) -> np.ndarray:
    """Which items repeat another, by the hashes of their prompts, [items, trials]. One of each set does not.

    Where an edit may have random draws, the `readings`, [items, values], must be the same too.
    """
    same_prompts = np.unique(prompts, axis=0, return_inverse=True)[1].ravel()
    order = np.lexsort([same_prompts] if readings is None else [readings[:, 0], same_prompts])
    earlier, later = order[:-1], order[1:]
    same = same_prompts[earlier] == same_prompts[later]
    if readings is not None:
        same &= np.isclose(readings[earlier], readings[later], rtol=0, atol=_ROUNDING, equal_nan=True).all(1)
    return np.isin(np.arange(len(prompts)), later[same])
