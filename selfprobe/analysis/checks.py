"""The checks that an accuracy above chance must survive. Each is aimed at a way of faking it.

To add one, write a function of a Place and list it in CHECKS. Two of these go by the conditions' roles, and two
borrow the cells of a built-in protocol under the same edit, and so are kept with its scorer.
"""

from collections.abc import Callable

from selfprobe.analysis.comparisons import Check, Place, all_of, undecided
from selfprobe.analysis.scorers import scorer_of
from selfprobe.analysis.scorers.classes import tells_kind_from_size
from selfprobe.analysis.scorers.localize import differs_from_corrupted_text


def follows_the_question(place: Place) -> Check:
    scorer, reversals = scorer_of(place.main.cube), place.with_role("reversal")
    if own := scorer.follows_the_question(place):
        return own
    if not reversals:
        return undecided("This protocol has no question with another right answer for the same edit.")
    parts = [
        place.above_chance(f"{name}, {group}" if group else name, place.beside(name), group)
        for name in (place.main.setting("condition"), *reversals)
        for group in scorer.groups
    ]
    return all_of(parts, place.protocol)


def exceeds_the_neutral_questions(place: Place) -> Check:
    main, parts = place.main.setting("condition"), []
    for name in place.with_role("neutral"):
        controls = place.all_beside(name)  # there is one for each fixed random direction
        for number, control in enumerate(controls or [None]):
            label = f"{name} {number}" if len(controls) > 1 else name
            parts.append(place.larger(f"{main} less |{label}|", place.main, control, absolute=True))
    return all_of(parts, place.protocol) if parts else undecided("This protocol has no neutral question.")


CHECKS: dict[str, Callable[[Place], Check]] = {
    check.__name__: check
    for check in (
        follows_the_question,
        exceeds_the_neutral_questions,
        differs_from_corrupted_text,
        tells_kind_from_size,
    )
}
