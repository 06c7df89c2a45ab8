"""What a user's perturbation must show before its readings are believed."""

import torch

from selfprobe.design.perturbations import Perturbation
from selfprobe.design.plugins import blame
from selfprobe.errors import InputError


def check_perturbation(perturbation: Perturbation, strength: float) -> None:
    """Refuse a user's function that does nothing, or whose result would depend on the batch."""
    generator = torch.Generator().manual_seed(0)
    x, draws = torch.randn(8, 512, generator=generator), torch.rand(8, 512, generator=generator)
    strengths = torch.full((8, 1), strength)
    together, apart, given = x.clone(), x.clone(), strengths.clone()
    path = perturbation.function.__code__.co_filename
    try:
        perturbation.function(together, given, draws.clone())
        for row in range(8):
            perturbation.function(apart[row : row + 1], strengths[:1].clone(), draws[row : row + 1].clone())
    except Exception as error:
        raise blame(error, path) from error
    if torch.equal(together, x):
        raise InputError(f"{path} changes nothing at strength {strength:g}. Edit x in place, as in x.mul_(...).")
    if not torch.equal(given, strengths):
        raise InputError(f"{path} changes `strength` in place. Edit only x.")
    if not torch.allclose(together, apart, atol=1e-5, equal_nan=True):
        raise InputError(
            f"{path} gives a token another result in another batch. Treat each row of x on its own, "
            "and take all randomness from `uniform`."
        )
