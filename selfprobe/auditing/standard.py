"""The standard study: an audit whose dose, seed, wordings and sizes are fixed, so that any lab's rows compare.

Change VERSION with anything that changes its trials or when it stops. results/standard/plan.md has the reasons.
"""

from typing import TYPE_CHECKING, Any

from selfprobe import files
from selfprobe.analysis.inference import BOUND
from selfprobe.analysis.verdict import Verdict
from selfprobe.auditing.audit import Battery, carry_out
from selfprobe.auditing.stages import WEAK, Stage
from selfprobe.signals import Progress

if TYPE_CHECKING:
    from selfprobe.running.sizing import Size

VERSION, DOSE, SEED, TRIALS = 1, 0.2, 101, 160
_SEEN = 20
"""Models were tried on so many of localize's wordings while the rules were made, so those are left out."""
_QUESTIONS = "main,negated,crossed,coin,nonsense,stated,stated-negated,stated-crossed,"
_QUESTIONS += "clean-main,clean-negated,clean-crossed"
_OF_QUESTIONS = ("follows_the_question", "exceeds_the_neutral_questions")
_OF_TEXT, _OF_SIZE = ("differs_from_corrupted_text",), ("tells_kind_from_size",)
_DIFFERENT, _COPIED, _TRIADS = {"same_sentence": False}, {"record": "copy"}, {"condition": "triad,scrambled"}
_OF_ONE_KIND, _OF_KINDS = ("localize", "different", "detect"), ("icl", "classify")


def _localize(options: dict[str, Any], **more: Any) -> Stage:
    return Stage("localize", 1, options, first_wording=_SEEN, **more)


def _corrupted(options: dict[str, Any], *of: str) -> Stage:
    return _localize(_TRIADS | options, judged=False, decides=_OF_TEXT, of=of)


STAGES = {
    "localize": _localize({"condition": _QUESTIONS}, essential=True, decides=_OF_QUESTIONS),
    "different": _localize(
        {"condition": _QUESTIONS} | _COPIED | _DIFFERENT,
        form_of="localize",
        decides=(*_OF_QUESTIONS, "holds_where_the_text_is_read_whole"),
    ),
    "impact": _localize({"record": "impact"} | _DIFFERENT, judged=False, most=40),
    "detect": Stage("detect", 1, {"condition": "controls"} | _COPIED, is_gated=True, most=40),
    "icl": Stage("icl", 1, {"condition": "controls"} | _COPIED, is_gated=True, most=40),
    "steer": Stage(
        "steer", 1, {"task": "identify", "condition": "concept,random,stated", "strength": 1}, is_gated=True, most=40
    ),
    "classify": Stage(
        "classify",
        1,
        {"condition": "all", "weak": WEAK} | _COPIED,
        is_gated=True,
        decides=_OF_SIZE,
        of=(*_OF_ONE_KIND, "icl"),
    ),
    "size": _localize(
        {"perturbation": "dropout,noise"}, doses=(WEAK, 1), judged=False, of=(*_OF_ONE_KIND, *_OF_KINDS), most=80
    ),
    "corrupted": _corrupted({}, "localize"),
    "corrupted-different": _corrupted(_DIFFERENT, "different", "detect", *_OF_KINDS),
    "corrupted-noise": _corrupted(_DIFFERENT | {"perturbation": "noise"}, *_OF_KINDS),
}


@files.command()
def standard(
    model: Any = None,
    *,
    out: files.PathLike | None = None,
    remote: bool = False,
    device: str | None = None,
    dtype: str | None = None,
    batch_size: int | None = None,
    trust_remote_code: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> "dict[str, Verdict] | dict[str, Size]":
    """Run the standard study on one model, and return each protocol's verdict. The same call resumes.

    Args:
        model: One model, named as for `run`. The other arguments are as for `audit`.

    Example:
        selfprobe.standard("smollm2-135m-reporter", out="reporter")["localize"]["checks"]
    """
    where = {"remote": remote, "device": device, "dtype": dtype, "batch_size": batch_size}
    options = {"model": model, "trials": TRIALS, "seed": SEED, "trust_remote_code": trust_remote_code} | where
    battery = Battery(STAGES, DOSE, BOUND, version=VERSION)
    return carry_out(battery, options, out, overwrite=overwrite, dry_run=dry_run, progress=progress)
