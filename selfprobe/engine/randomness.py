"""Random draws as a hash of where they are used, so that no order of work can change them.

Integer tensor operations give the same bits on every device. Values stay under 2**32 and multipliers
under 2**31, so no int64 product overflows. The multipliers are from Chris Wellons's hash-prospector.
"""

from __future__ import annotations

import torch
from torch import Tensor

# A site's place here is part of every draw: add new ones at the end.
SITES = ("embedding", "attn-inner", "attn", "mlp-inner", "mlp", "residual")
LOW = 0xFFFFFFFF


def mix(bits: Tensor, salt: Tensor | int = 0) -> Tensor:
    """A bijection of 32-bit values, for each 32-bit salt, in which every bit reaches every other."""
    bits = bits ^ (bits >> 16)
    bits.mul_(0x21F0AAAD).bitwise_and_(LOW).bitwise_xor_(salt)
    bits.bitwise_xor_(bits >> 15).mul_(0x735A2D97).bitwise_and_(LOW)
    return bits.bitwise_xor_(bits >> 15)


def uniform(key: Tensor, offset: Tensor, layer: int, site: str, width: int) -> Tensor:
    """Float32 draws from (0, 1), [tokens, width]. `key` names each token's span; both it and `offset`
    (the token's place in that span) are int64 [tokens]."""
    place = mix(offset + 1, layer * 64 + SITES.index(site))
    first, second = mix(place ^ (key & LOW)), mix(place ^ (key >> 32), 0x9E3779B9)
    channels = mix(torch.arange(1, width + 1, device=key.device))
    bits = mix(first[:, None] ^ channels, second[:, None])
    # 23 bits and a half are exact in float32, and never 0 or 1.
    return (bits >> 9).float().add_(0.5).mul_(2.0**-23)
