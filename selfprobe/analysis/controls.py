"""Finding a cell's controls among one model's cubes, by what was really done and not by labels."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from selfprobe.analysis.cells import Cell
from selfprobe.analysis.grading import grader_of
from selfprobe.cube.schema import attribute, has_doses, hashes_of
from selfprobe.design.interventions import SETTINGS
from selfprobe.design.traces import TRACE
from selfprobe.design.trial import DIRECTIONS

_NOT_IN_THE_PROMPT = {"site", "heads", "noise_scale", "noise_strength", "strength_unit", "random_direction", "record"}
_NOT_IN_THE_PROMPT |= {"token_zero", "random_seed", *SETTINGS}


class Controls:
    """One model's finished cells, from any number of cubes."""

    def __init__(self, cells: Iterable[Cell]) -> None:
        self._of_cubes: dict[int, tuple[list[str], dict[str, str]]] = {}
        self._cells: dict[tuple[str, str], dict[str, list[Cell]]] = defaultdict(lambda: defaultdict(list))
        for cell in cells:
            self._cells[cell.cube.attrs["protocol"], cell.setting("condition")][repr(self._design(cell))].append(cell)

    def _design(self, cell: Cell) -> dict[str, Any]:
        """Return what a control must have in common with a cell, besides the edit."""
        if id(cell.cube) not in self._of_cubes:
            names = sorted(set(attribute(cell.cube, "settings")) - _NOT_IN_THE_PROMPT)
            made = {"graded by": repr(grader_of(cell.cube)), "traced by": hashes_of(cell.cube).get(TRACE, "")}
            self._of_cubes[id(cell.cube)] = names, made
        names, made = self._of_cubes[id(cell.cube)]
        return {name: _plain(cell.setting(name)) for name in names} | made | {"under": cell.intervention}

    def beside(self, main: Cell, condition: str, by_strength: bool, **changes: Any) -> list[Cell]:
        """Return a condition's cells with `main`'s settings and edit, of its own cube if that has any.

        A condition with no edit, such as `stated`, is the same at every layer and strength, so any will do.
        `by_strength` is for conditions that are perturbations of their own, and share only their strength.
        """
        if unknown := changes.keys() - self._design(main).keys():
            raise ValueError(f"{min(unknown)} is no setting of the prompt, so no control can differ in it.")
        alike = self._cells[main.cube.attrs["protocol"], condition].get(repr(self._design(main) | changes), [])
        if alike and not alike[0].edits:
            return [max(alike, key=lambda cell: cell.counted.sum())]
        found = [
            cell
            for cell in alike
            if (_same_strength(main, cell) if by_strength else _same_edit(main, cell, main.edits))
        ]
        first = next((cell.cube for cell in found if cell.cube is main.cube), found[0].cube if found else None)
        return [cell for cell in found if cell.cube is first]

    def recording(self, reading: str, main: Cell, **changes: Any) -> Cell | None:
        """Return the largest cell of `main`'s condition and edit in which a further reading was recorded."""
        of_condition = self._cells[main.cube.attrs["protocol"], main.setting("condition")]
        alike = of_condition.get(repr(self._design(main) | changes), [])
        having = [cell for cell in alike if reading in cell.setting("record").split("+")]
        same = [cell for cell in having if _same_edit(main, cell, main.edits)]
        return max(same, key=lambda cell: cell.counted.sum(), default=None)

    def with_clean(self, cell: Cell) -> Cell:
        """Give a cell its prompts with no edit: the condition `clean-` and its name, or else itself at strength 0."""
        protocol, condition, design = cell.cube.attrs["protocol"], cell.setting("condition"), repr(self._design(cell))
        alike = (
            other for name in (f"clean-{condition}", condition) for other in self._cells[protocol, name].get(design, [])
        )
        clean = (
            other
            for other in alike
            if not any(other.edits.values()) and other.setting("model") == cell.setting("model")
        )
        return replace(
            cell, clean=max(clean, key=lambda other: (other.cube is cell.cube, other.whole.sum()), default=None)
        )

    def with_intact(self, cell: Cell) -> Cell:
        """Give a cell its trials under the same edit with no intervention, from its own cube if that has them."""
        alike = self.beside(cell, cell.setting("condition"), by_strength=False, under="")
        return replace(cell, intact=next((one for one in alike if one.setting("model") == cell.setting("model")), None))

    def under(
        self,
        main: Cell,
        protocol: str,
        condition: str,
        edits: Mapping[str, float],
        only: bool = False,
        like: Cell | None = None,
    ) -> Cell | None:
        """Return another protocol's cell that has these edits, and with `only` no others.

        It has every setting of `like` but the kind of edit. Of several, take the one that is most like `main`, and
        then the largest.
        """
        own = self._design(main).items()
        needed = {(name, value) for name, value in own if name in ("traced by", "under")}
        if like:
            needed |= {(name, value) for name, value in self._design(like).items() if name != "perturbation"}
        of_condition = self._cells[protocol, condition].values()
        every = (cell for cells in of_condition if needed <= self._design(cells[0]).items() for cell in cells)
        return max(
            (cell for cell in every if _same_edit(main, cell, edits) and not (only and len(cell.edits) > len(edits))),
            key=lambda cell: (len(own & self._design(cell).items()), cell.counted.sum()),
            default=None,
        )


def _plain(value: Any) -> Any:
    """A whole number is a float in a dimension that also has "none"."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _same_edit(main: Cell, cell: Cell, edits: Mapping[str, float]) -> bool:
    same_strengths = all(math.isclose(cell.edits.get(kind, math.nan), strength) for kind, strength in edits.items())
    return same_strengths and _same_place(main, cell, edits.keys())


def _same_strength(main: Cell, cell: Cell) -> bool:
    same_labels = all(cell.setting(name) == main.setting(name) for name in ("strength", "noise_strength"))
    return same_labels and has_doses(cell.cube) == has_doses(main.cube) and _same_place(main, cell, cell.edits.keys())


def _same_place(main: Cell, cell: Cell, kinds: Collection[str]) -> bool:
    """Say whether two cells agree in the settings that tell where these perturbations act, and in what units."""
    names = ["layer", "site", "heads"]
    if "noise" in kinds:
        names.append("noise_scale")
    if {*DIRECTIONS, "direction"}.intersection(kinds):
        names += ["concept", "strength_unit", "token_zero"]
    return all(cell.setting(name) == main.setting(name) for name in names)
