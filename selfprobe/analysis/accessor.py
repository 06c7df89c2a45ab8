"""`cube.selfprobe`. Each method imports its own module, so that `import selfprobe` stays quick."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import xarray as xr

from selfprobe.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from selfprobe.analysis.inference import Contrast
    from selfprobe.analysis.verdict import Verdict


@xr.register_dataset_accessor("selfprobe")
class Accessor:
    """Statistics of a cube, or of a slice of one. None of them changes it."""

    def __init__(self, cube: xr.Dataset) -> None:
        self._given = cube

    @property
    def _cube(self) -> xr.Dataset:
        if "done" not in self._given or "protocol" not in self._given.attrs:
            raise InputError("This Dataset is not a selfprobe cube. Use one from selfprobe.run or selfprobe.load.")
        from selfprobe.cube.storage import current

        return current(self._given)

    def trials(self) -> "pd.DataFrame":
        """A row for each trial that counts: its labels, `wording`, `prompt`, what it `answered` or wrote, its readings.

        Its `effect` and `correct` are its own, and their means are the cell's.
        """
        from selfprobe.analysis.frames import as_frame, trial_rows
        from selfprobe.analysis.scoring import score_whole

        scored = score_whole(self._cube)
        return as_frame(trial_rows(scored), scored)

    def cells(self) -> "pd.DataFrame":
        """A row for each cell: its labels, and its scores with their intervals."""
        from selfprobe.analysis.frames import as_frame, cell_rows
        from selfprobe.analysis.scoring import score_whole

        scored = score_whole(self._cube)
        return as_frame(cell_rows(scored), scored)

    def readout(self, name: str) -> xr.Dataset:
        """The cube scored under `option`, `variants`, `top` or `top-variants`."""
        from selfprobe.analysis.scoring import score

        return score(self._cube, name)

    def contrast(
        self,
        a: Mapping[str, Any],
        b: Mapping[str, Any],
        measure: str | None = None,
        *,
        other: xr.Dataset | None = None,
    ) -> "Contrast":
        """Cell `a` less cell `b` (of `other`, if given): `difference`, `low`, `high`, `paired` and `items`.

        A cell is named by its labels. `measure` is any that `plot` takes; by default, the main one.
        """
        from selfprobe.analysis.inference import contrast

        return contrast(self._cube, a, b, measure, other)

    def corrected(self, measure: str = "accuracy") -> xr.Dataset:
        """Each cell against chance: `p`, `p_holm` over all the cells of this cube, and `significant`.

        Slice the cube first to choose the family of tests.
        """
        from selfprobe.analysis.inference import corrected

        return corrected(self._cube, measure)

    def equivalence(self, bound: float = 0.1) -> xr.Dataset:
        """`within` what distance of chance each accuracy is shown to be; `equivalent` if that is under `bound`."""
        from selfprobe.analysis.inference import equivalence

        return equivalence(self._cube, bound)

    def detectable(self, power: float = 0.8) -> xr.Dataset:
        """The smallest gain in `accuracy`, and the smallest `effect`, that each cell would find with that power."""
        from selfprobe.analysis.inference import detectable

        return detectable(self._cube, power)

    def dose_map(self) -> xr.Dataset:
        """Match each strength of dropout to that of noise with the same `localization`, and with the same `impact`."""
        from selfprobe.analysis.doses import dose_map

        return dose_map(self._cube)

    def probe(self) -> xr.Dataset:
        """Return the accuracy of a linear `probe` by `state_layer`, of its `shuffled` control, and of the model."""
        from selfprobe.analysis.probe import probes
        from selfprobe.analysis.scoring import score_whole

        return probes(score_whole(self._cube))

    def verdict(self, *others: xr.Dataset, bound: float = 0.1) -> "dict[str, Verdict]":
        """The verdict on each model. `others` are cubes from which it may take controls that this one lacks."""
        from selfprobe.analysis.verdict import verdicts
        from selfprobe.cube.identity import under_the_same_labels

        return verdicts(under_the_same_labels([self._cube, *others]), bound)[0]
