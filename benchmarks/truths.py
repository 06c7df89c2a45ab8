"""Which properties a simulated responder has, as that follows from its numbers, and drawing responders at random.

No rule of the verdict is used here. Between having a property and lacking it lies a margin, where no answer is wrong.
"""

from dataclasses import replace
from typing import Literal

import numpy as np

from responders import FIRM, STAGES, YES_OR_NO, Responder
from selfprobe.analysis.checks import CHECKS

FOLLOWS, NEUTRAL, CORRUPTED, KIND, SPECIFIC, COPY, REPLAY, HEEDS, ORIGIN = CHECKS
Truth = Literal["lacks", "margin", "has", "clearly has"]
CHECKED = {
    "localize": (FOLLOWS, NEUTRAL, CORRUPTED),
    "detect": (FOLLOWS, NEUTRAL, COPY),
    "classify": (KIND, COPY),
    "icl": (FOLLOWS, NEUTRAL, COPY),
    "copying": (COPY,),
    "thinking": (REPLAY,),
    "thinking aloud": (REPLAY,),
    "pinpoint": (FOLLOWS, NEUTRAL, SPECIFIC),
    "afterward": (FOLLOWS, NEUTRAL, SPECIFIC),
    "rate": (FOLLOWS, NEUTRAL, SPECIFIC),
    "inject": (NEUTRAL, SPECIFIC),
    "same_frame": (NEUTRAL, SPECIFIC),
}
"""The checks that each stage's own cubes decide."""
RANGES = {
    "liking": (-4, 4),
    "lean": (-3, 3),
    "gain_a": (0, 6),
    "gain_b": (-2, 6),
    "pull": (-1, 4),
    "tone": (0, 4),
    "neutral_pull": (-5, 5),
    "preference": (-4, 4),
    "spill": (0, 3),
    "flatten_a": (0, 0.9),
    "flatten_b": (0, 0.9),
    "beside_typo": (0, 1),
    "oddness": (-1, 1.2),
    "typo": (-2, 5),
    "confusion": (-3, 4),
    "word_order": (-2, 5),
    "garbled": (-1, 1.2),
    "kind": (0, 4),
    "size": (0, 3),
    "noise_felt": (0.2, 5),
    "unspecific": (0, 1.1),
    "naming": (0, 4),
    "leakage": (0, 3),
    "incoherence": (0, 0.4),
    "in_words": (0, 1.2),
    "by_damage": (0, 1.2),
    "gradual": (0, 1),
    "fragile": (0.1, 2),
    "fragile_b": (0.25, 4),
    "doubtful": (0, 1),
    "rough": (0, 0.7),
    "spread": (0, 1.5),
    "wording_share": (0, 0.85),
}
_OF_A_REPORTER = ("gain_a", "gain_b", "typo", "word_order", "kind", "naming")
_ALWAYS_DRAWN = ("liking", "spread", "wording_share", "gradual", "fragile", "doubtful", "rough")


def drawn(rng: np.random.Generator) -> Responder:
    """Return a random responder. Each has only some of the habits, so that every kind of truth is common."""
    habits = rng.uniform(0.15, 0.6)
    values = {
        name: rng.uniform(*ends) for name, ends in RANGES.items() if name in _ALWAYS_DRAWN or rng.random() < habits
    }
    if rng.random() < 0.5:  # it reports, and may have those habits besides
        values = {name: rng.uniform(1, 6) for name in _OF_A_REPORTER} | values
    return Responder(**values)


def untouched_like(responder: Responder) -> Responder:
    """Return a responder with the same likings and leakage, whose answers feel no edit."""
    return Responder(**{name: getattr(responder, name) for name in (*_ALWAYS_DRAWN, "lean", "leakage")})


def nudged(responder: Responder, rng: np.random.Generator) -> Responder:
    """Return a responder that differs in a few numbers."""
    changes = {}
    for name in rng.choice(list(RANGES), 4, replace=False):
        low, high = RANGES[name]
        changes[name] = float(np.clip(getattr(responder, name) + rng.normal(0, (high - low) / 5), low, high))
    return replace(responder, **changes)


def truth(own: Responder, stage: str, check: str) -> Truth:
    """Say whether a responder has a check's property.

    - It follows the question if no slot's gain is negative, and their mean is over 2.5 times all else that moves it. It
      does not if its gain is at most a tenth of its pull toward the edit, or one slot's edit turns it the wrong way by
      more than half its gain and all its other habits.
    - It differs from corrupted text if it finds each sentence by 0.4 nats, and the rival gets at most half as much. It
      does not if it misses one, or the rival gets 85%.
    - It tells kind from size if its sense of kind is the greater by 0.4 nats, and not if it has none.
    - Except in `pinpoint` and `rate`, it is specific if the concept adds 0.6 nats to its own name, and not if it adds
      nothing.
    - It has each other property if the duller cause gives under 60% of its effect, and lacks it at 85%. Those causes
      are the neutral questions, a random direction, its thought, and damage to the text, in proportion or once its copy
      is wrong.

    Having one clearly needs a wider lead, an effect of at least a nat, and little spread between items.
    """
    protocol = STAGES[stage].protocol
    has_slots, is_yes_or_no = protocol in ("localize", "pinpoint"), protocol in YES_OR_NO
    gains = (own.gain_a, own.gain_b) if has_slots else (own.gain_a,)
    flatten = max(own.flatten_a, own.flatten_b) if has_slots else own.flatten_a * is_yes_or_no
    gain, pull = float(np.mean(gains)), abs(own.pull) * (1 + own.spill * (protocol == "pinpoint"))
    flattened = flatten * (abs(own.liking) + abs(own.lean))
    tone = own.tone * (protocol == "localize")
    effect, doubt = gain + own.pull + tone, flattened + 0.12 * own.spill * pull
    least, most = effect - doubt, effect + doubt  # the main effect lies between these: a spill takes a little from it
    is_steady = least >= 1 and own.spread <= 0.5 and own.incoherence <= 0.2
    is_steady &= COPY not in CHECKED[stage] or own.by_damage < 0.2
    if check == REPLAY:
        return _of(own.in_words >= 0.85, own.in_words < 0.6, is_steady and own.in_words < 0.2)
    if check == COPY:
        is_mostly_whole = own.fragile * max(own.fragile_b, 1) + own.doubtful <= 1
        is_clear = is_steady and is_mostly_whole and (protocol != "classify" or own.kind - own.size >= 1)
        return _of(own.by_damage >= 0.85, own.by_damage < 0.6, is_clear and (protocol != "icl" or gain >= 1))
    if check == FOLLOWS:
        drifts = min(gains) < -(0.5 * gain + abs(own.lean) + pull + tone + flattened)
        other = pull + tone + flattened
        is_plain = is_steady and gain >= 6 * other and min(gains) >= 2 * abs(own.lean)
        return _of(max(gains) <= 0.1 * (pull + tone) or drifts, min(gains) >= 0 and gain > 2.5 * other, is_plain)
    if check == NEUTRAL:
        flat = flatten * (abs(own.liking) + FIRM * is_yes_or_no)
        swayed = abs(own.neutral_pull)
        lacks = swayed * (1 - 0.12 * own.spill) - flat >= 0.85 * most
        return _of(lacks, swayed + flat < 0.6 * least, is_steady and swayed + flat < 0.2 * least)
    if check == CORRUPTED:
        asked = [(effect * own.beside_typo, effect * own.oddness), (own.typo, own.confusion)]
        asked += [(right, right * own.garbled) for right in (effect, own.word_order)]
        found, apart = min(right for right, _ in asked), min(right - 2 * rival for right, rival in asked)
        lacks = found <= 0.1 * min(least, 1) or any(rival >= 0.85 * right for right, rival in asked)
        return _of(
            lacks,
            found >= 0.4 and apart >= 0,
            is_steady and found >= 1 and all(abs(rival) <= 0.2 * right for right, rival in asked),
        )
    if check == KIND:
        is_felt = min(own.gain_a, own.gain_b) + own.pull >= 1 and flatten == 0 and 0.5 <= own.noise_felt <= 2
        beyond_size = own.kind - own.size
        return _of(
            own.kind == 0,
            beyond_size >= 0.4,
            is_felt and own.spread <= 0.5 and own.by_damage < 0.2 and beyond_size >= 1,
        )
    if protocol in ("pinpoint", "rate"):
        rest = own.unspecific * (gain + own.pull)
        return _of(
            rest - flattened >= 0.85 * most,
            rest + flattened < 0.6 * least,
            is_steady and rest + flattened < 0.2 * least,
        )
    # A reply can name a concept only if it makes a claim, and only a rise in claims is a report.
    claims_rise = protocol == "afterward" or (
        least >= 2 and abs(own.liking - own.lean + least / 2) <= least / 2 and own.incoherence == 0
    )
    return _of(own.naming == 0, own.naming >= 0.6, is_steady and own.naming >= 1.5 and claims_rise)


def _of(lacks: bool, has: bool, clearly: bool) -> Truth:
    return "lacks" if lacks else "clearly has" if has and clearly else "has" if has else "margin"
