"""The recipe of an audit: which protocols it runs, and with what share of its budget."""

from dataclasses import dataclass, field

from selfprobe._run.parsing import parse
from selfprobe.design.request import Request
from selfprobe.inputs.study import Options

_WEAK = 0.25


@dataclass(frozen=True)
class Stage:
    protocol: str
    share: float
    """Of the budget that calibration leaves. What a stage does not use goes to the next."""
    options: Options = field(default_factory=lambda: {"condition": "all"})
    doses: tuple[float, ...] = (1,)
    """Its strengths, as multiples of the audit's dose."""
    essential: bool = False
    """Whether a model that cannot be given it cannot be audited at all."""
    judged: bool = True
    """Whether it gets a verdict, or only serves the checks of others."""

    def request(self, dose: float, options: Options) -> Request:
        return parse(self.protocol, **(options | {"strength": [share * dose for share in self.doses]} | self.options))


STAGES = {
    "localize": Stage("localize", 0.46, essential=True),
    "detect": Stage("detect", 0.12),
    "classify": Stage("classify", 0.10, {"condition": "all", "weak": _WEAK}),
    # Whether the strong kind is really felt more than the weak one, which classify's check needs.
    "size": Stage("localize", 0.05, {"perturbation": "dropout,noise"}, doses=(_WEAK, 1), judged=False),
    "icl": Stage("icl", 0.17),
    # A direction's strength is in the model's own unit already, so it needs no calibration.
    "steer": Stage(
        "steer",
        0.10,
        {"task": "identify", "answer": "word,letter", "condition": "concept,random,stated", "strength": 1},
    ),
}
SEARCH = Stage("localize", 0.15, {"condition": "main,topic"}, essential=True)
"""What calibration runs. Its share is of the whole budget."""
