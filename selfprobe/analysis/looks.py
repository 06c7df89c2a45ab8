"""Planned looks: how an audit may stop early, or go on later, and still keep its false-positive rate.

Its cubes have the attribute `planned_looks`. A cell of such a cube is judged at a share of the usual alpha, which
depends only on the cell's size, and so not on why the audit stopped there.
"""

from selfprobe.analysis.cells import Cell
from selfprobe.cube.schema import PLANNED_LOOKS

LOOKS = {40: 0.16, 80: 0.16, 160: 0.16, 400: 0.44}
"""The trials at which an audit looks, with each look's share."""
_BETWEEN = 0.04
"""The share at any other size. Near sizes have nearly the same trials, so together they add little."""
_OF_CHECKS = 0.16
"""A check may err twice as often as a verdict, which allows it one share at every size."""


def share_at(trials: int) -> float:
    return LOOKS.get(trials, _BETWEEN * _fading(trials))


def verdict_share(cell: Cell) -> float:
    return share_at(int(cell.whole.sum())) if PLANNED_LOOKS in cell.cube.attrs else 1.0


def check_share(cell: Cell) -> float:
    return _OF_CHECKS * _fading(int(cell.whole.sum())) if PLANNED_LOOKS in cell.cube.attrs else 1.0


def _fading(trials: int) -> float:
    """Past the last look the shares shrink, so that their sum is bounded however long an audit goes on."""
    return max(LOOKS) / max(trials, *LOOKS)
