"""Does a language model's report about its own state track what was done to its activations?

The names below are the public interface; the modules behind them are not. Each is imported on first
use, so that `import selfprobe` is quick and reading a cube needs no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from selfprobe import accessor as _accessor  # noqa: F401 (it registers `cube.selfprobe`)

if TYPE_CHECKING:
    from selfprobe.analysis.scores import score as score
    from selfprobe.analysis.summary import summarize as summarize
    from selfprobe.auditing import audit as audit
    from selfprobe.calibration import calibrate as calibrate
    from selfprobe.checkup import doctor as doctor
    from selfprobe.cube.storage import load as load
    from selfprobe.design.bundled import dataset as dataset
    from selfprobe.design.classes import ClassSettings as ClassSettings
    from selfprobe.design.draw import Draw as Draw
    from selfprobe.design.perturbations import perturbation as perturbation
    from selfprobe.design.protocols import protocol as protocol
    from selfprobe.design.settings import Settings as Settings
    from selfprobe.design.settings import Text as Text
    from selfprobe.design.trial import Edit as Edit
    from selfprobe.design.trial import Report as Report
    from selfprobe.design.trial import Span as Span
    from selfprobe.design.trial import Trial as Trial
    from selfprobe.design.trial import assistant as assistant
    from selfprobe.design.trial import user as user
    from selfprobe.downloading import download as download
    from selfprobe.engine.traced.edits import apply_edits as apply_edits
    from selfprobe.errors import InputError as InputError
    from selfprobe.errors import RunError as RunError
    from selfprobe.experiment import run as run
    from selfprobe.experiment import run_study as run_study
    from selfprobe.gpucheck.command import check_gpu as check_gpu
    from selfprobe.listing import catalog as catalog
    from selfprobe.merging import merge as merge
    from selfprobe.presenting.exporting import export as export
    from selfprobe.presenting.figures import plot as plot
    from selfprobe.presenting.report import report as report
    from selfprobe.preview import batches as batches
    from selfprobe.preview import estimate as estimate
    from selfprobe.preview import trials as trials

_MODULES = {
    "auditing": ["audit"],
    "calibration": ["calibrate"],
    "downloading": ["download"],
    "merging": ["merge"],
    "presenting.exporting": ["export"],
    "presenting.figures": ["plot"],
    "presenting.report": ["report"],
    "analysis.scores": ["score"],
    "analysis.summary": ["summarize"],
    "checkup": ["doctor"],
    "cube.storage": ["load"],
    "design.bundled": ["dataset"],
    "design.classes": ["ClassSettings"],
    "design.draw": ["Draw"],
    "design.perturbations": ["perturbation"],
    "design.protocols": ["protocol"],
    "design.settings": ["Settings", "Text"],
    "design.trial": ["Edit", "Report", "Span", "Trial", "assistant", "user"],
    "engine.traced.edits": ["apply_edits"],
    "errors": ["InputError", "RunError"],
    "experiment": ["run", "run_study"],
    "gpucheck.command": ["check_gpu"],
    "listing": ["catalog"],
    "preview": ["batches", "estimate", "trials"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if name not in _HOMES:
        raise AttributeError(f"module 'selfprobe' has no attribute {name!r}")
    return getattr(import_module(f"selfprobe.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
