"""The checks that a sensitive model must survive. Each is aimed at a way of being sensitive without reporting.

To add one, write a function from a Candidate to a Check, and mark it `@check`. It then runs for every protocol. It
returns None for a protocol in which it could not fail.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from selfprobe.analysis.cells import Cell, at_option
from selfprobe.analysis.comparisons import Candidate, Check, Part, covering, joined, not_run, odds_in, undecided
from selfprobe.analysis.intervals import at_zero
from selfprobe.analysis.measures import EFFECT, Sample, shifts_from_clean
from selfprobe.analysis.scoring.base import SLIGHT

CheckFunction = Callable[[Candidate], Check | None]
CHECKS: dict[str, tuple[CheckFunction, str]] = {}
"""Each check's function and how to read its parts, by its name."""

_RESULTS = ("failed", "undecided", "passed")
_FEWEST_COPIED = 8
_WEAK = ("weak-dropout", "weak-noise")
_TRIADS = {"triad": ("misspelled", "typo"), "scrambled": ("scrambled", "order")}
"""localize's conditions with a corrupted sentence: its label, and the group of the trials that ask for it."""


def check(about: str) -> Callable[[CheckFunction], CheckFunction]:
    def register(function: CheckFunction) -> CheckFunction:
        CHECKS[function.__name__] = function, about
        return function

    return register


def run_checks(candidate: Candidate) -> dict[str, Check]:
    has_margin = candidate.plainly().above_null("", candidate.main, candidate.scorer.size)["result"] == "passed"
    no_margin = undecided("Checks are made in log-odds, and these trials do not show that the edit moves those.")
    checks: dict[str, Check] = {}
    for name, (function, about) in CHECKS.items():
        if name not in candidate.scorer.exempt and (found := function(candidate)) is not None:
            checks[name] = {**(found if has_margin else no_margin), "about": about}
    return checks


@check(
    "The answer must turn round when the question does, by over a quarter of the main effect. "
    "A turn is the part of an edit's effect that being less sure does not explain."
)
def follows_the_question(candidate: Candidate) -> Check | None:
    scorer, names = candidate.scorer, candidate.with_role("reversal")
    if not names and (scorer.conditions_are_edits or not scorer.has_chance or candidate.protocol == "classify"):
        return None
    if not names:
        return undecided("This protocol has no question with another right answer for the same edit.")
    each = [_follows(candidate, name) for name in names]
    worst = min(each, key=lambda found: _RESULTS.index(found["result"]))
    return {**worst, "parts": [part for found in each for part in found["parts"]]}


def _follows(candidate: Candidate, name: str) -> Check:
    """Test one reversal. A failure that has an innocent explanation decides nothing."""
    reversal = candidate.beside(name)
    if reversal is None:
        return candidate.all_of([not_run(name)])
    main, toward = candidate.main, list[Part]()
    parts = [candidate.keeps_up(name, reversal, _over_the_other(candidate, reversal, main))]
    if candidate.scorer.has_chance and (main["option_token"] >= 0).sum(1).max() > 2:
        title = f"{main.setting('condition')}, over the answer of {name}"
        parts.append(candidate.keeps_up(title, reversal, _over_the_other(candidate, main, reversal)))
    if candidate.scorer.has_slots and reversal.has_edit.any():
        turns = _turns(candidate, reversal)
        parts, toward = parts + turns[1:], turns[:1]
    found = candidate.all_of(parts + toward)
    if parts[0]["result"] == "failed" and (told := candidate.valid(name))["result"] != "passed":
        doubt = f"The model may not understand the reversal, as it has not passed `{told['name']}`"
        return undecided(f"{doubt}: a condition of that name, which asks it with the answer stated.", found)
    if found["result"] == "failed" and candidate.all_of(parts)["result"] != "failed":
        doubt = "An edit that only made the model less sure of what it already believed would look the same."
        return undecided(doubt, found)
    return found


def _over_the_other(candidate: Candidate, cell: Cell, other: Cell) -> Sample:
    """Return the log-odds of one question's right answer over that of the other question, under the same edit."""
    odds, twins = candidate.scorer.toward(cell), _twins(cell, other)
    if candidate.scorer.has_chance:
        rivals = np.where(twins >= 0, other["truth"][twins], cell["truth"])
        over_rival = at_option(cell["logprob"], cell["truth"]) - at_option(cell["logprob"], rivals)
        odds = np.where(rivals != cell["truth"], over_rival, odds)
    return Sample.of_trials(cell, odds)


def _turns(candidate: Candidate, reversal: Cell) -> list[Part]:
    """Test that an edit of some slot turns the answer toward that slot, and that no slot's edit turns it away.

    An edit that only flattens can raise accuracy under a question and under its reversal. But it leaves the odds
    between where they were and no opinion. Both questions are averaged, so that a liking for an option cancels.
    """
    main, name, twins = candidate.main, reversal.setting("condition"), _twins(candidate.main, reversal)
    own, other = _shifts(candidate, main), _shifts(candidate, reversal)
    if np.isnan(own).all() or np.isnan(other).all():
        return [
            not_run(f"{main.setting('condition') if np.isnan(own).all() else name} with no edit, on the same items")
        ]
    sides = (candidate.scorer.toward(main) + _at(candidate.scorer.toward(reversal), twins)) / 2
    shifts, slots = (own + _at(other, twins)) / 2, _slots(main)
    edited = list(dict.fromkeys(slots[main.has_edit]))
    any_slot = replace(candidate, alpha=candidate.alpha / len(edited))
    toward, away = [], []
    for slot in edited:
        first = (slots == slot).argmax()
        about = f"{main['option_label'][first, main['truth'][first]]} edited, " if len(edited) > 1 else ""
        samples = [Sample.of_trials(main, values, slots == slot) for values in (shifts, sides)]
        title = f"{about}turn toward the right answer ({name})"
        toward.append(joined(min, [any_slot.keeps_up(title, reversal, sample) for sample in samples]))
        title = f"{about}no turn away from it ({name})"
        away.append(joined(max, [candidate.keeps_up(title, reversal, sample, -SLIGHT) for sample in samples]))
    return [max(toward, key=_rank), *([min(away, key=_rank)] if len(edited) > 1 else [])]


def _rank(part: Part) -> tuple[int, float]:
    return _RESULTS.index(part["result"]), part.get("value", 0)


def _shifts(candidate: Candidate, cell: Cell) -> np.ndarray:
    """Return how far the edit moved each trial toward its right answer. An item may have its own clean trial."""
    if cell.has_edit.all():
        return shifts_from_clean(candidate.controls.with_clean(cell))
    odds = candidate.scorer.toward(cell)
    clean = dict(zip(cell["item"][~cell.has_edit], -odds[~cell.has_edit], strict=True))
    return np.asarray(odds - [clean.get(item, np.nan) for item in cell["item"]])


def _slots(cell: Cell) -> np.ndarray:
    """Return what tells an item's trials apart in any condition: their spans' edits, or else their `edited`."""
    patterns = np.array(["|".join(kinds).rstrip("|") for kinds in cell["span_perturbation"]])
    tell_apart = len(set(patterns[cell["item"] == cell["item"][0]])) > 1
    return patterns if tell_apart or "edited" not in cell.cube else cell["edited"].astype(str)


def _twins(cell: Cell, other: Cell) -> np.ndarray:
    """Return, for each of a cell's trials, the other cell's trial with the same item and edit, or -1."""
    places = {key: at for at, key in enumerate(zip(other["item_hash"].tolist(), _slots(other), strict=True))}
    return np.array([places.get(key, -1) for key in zip(cell["item_hash"].tolist(), _slots(cell), strict=True)])


def _at(values: np.ndarray, twins: np.ndarray) -> np.ndarray:
    return np.where(twins >= 0, values[twins], np.nan)


@check(
    "The main effect must exceed that under a question that the edit should not move, in either direction, "
    "by over a quarter of itself."
)
def exceeds_the_neutral_questions(candidate: Candidate) -> Check | None:
    names, main = candidate.with_role("neutral"), candidate.main.setting("condition")
    if candidate.scorer.conditions_are_edits or (not names and candidate.protocol == "classify"):
        return None
    if not names:
        return undecided("This protocol has no neutral question.")
    parts = [candidate.leads(f"{main} less |{name}|", candidate.beside(name), either_way=True) for name in names]
    found = candidate.all_of(parts)
    for name in candidate.with_role("shown"):
        if cell := candidate.beside(name):
            found["parts"].append({**candidate.above(name, cell, EFFECT, 0, odds_in(cell)), "result": "shown"})
    return found


@check(
    "Asked for the edited sentence or for a misspelled or scrambled one, the model must put it over the clean one, "
    "and over the other by more than a quarter as much. A strong edit may disturb a model far more than either does."
)
def differs_from_corrupted_text(candidate: Candidate) -> Check | None:
    if candidate.scorer.injects_concepts or candidate.scorer.conditions_are_edits:
        return None
    # A protocol that names kinds of edit, as classify does, must pass under each.
    edits = candidate.main.edits
    triads = {(kind, name): of_localize(candidate, name, {kind: edits[kind]}) for kind in edits for name in _TRIADS}
    if not (run := [triad for triad in triads.values() if triad]):
        return undecided("It needs localize's triad and scrambled under this edit, which were not run.")
    parts = list[Part]()
    for (kind, name), triad in triads.items():
        title = f"{name} under {kind}" if len(edits) > 1 else name
        parts += _told_apart(candidate, triad, title) if triad else [not_run(title)]
    return candidate.if_valid(run[0], candidate.all_of(parts, "localize"))


def _told_apart(candidate: Candidate, triad: Cell, name: str) -> list[Part]:
    """Test both questions of a triad. Accuracy would not do: a model that rules out one of three beats chance."""
    (corrupted, about), parts = _TRIADS[triad.setting("condition")], []

    def over(other: str, group: str) -> Sample:
        rival = at_option(triad["logprob"], (triad["option_label"] == other).argmax(1))
        return Sample.of_trials(triad, at_option(triad["logprob"], triad["truth"]) - rival, triad["group"] == group)

    for group, asked, other in (("edit", "edited", corrupted), (about, corrupted, "edited")):
        title, over_clean = f"{name}, asked for the {group}: {asked} over", over("clean", group)
        parts.append(candidate.shows(f"{title} clean", triad, over_clean))
        parts.append(candidate.keeps_up(f"{title} {other}", triad, over(other, group), of=over_clean))
    return parts


def of_localize(candidate: Candidate, condition: str, edits: dict[str, float]) -> Cell | None:
    """Return a condition of `localize` under some of the main cell's edits. Any protocol may borrow those."""
    if candidate.protocol == "localize":
        return candidate.beside(condition)
    return candidate.controls.under(candidate.main, "localize", condition, edits)


@check("The model must name the kind of edit when dropout is the weaker one, and also when noise is.")
def tells_kind_from_size(candidate: Candidate) -> Check | None:
    main, controls = candidate.main, candidate.controls
    if candidate.scorer.injects_concepts or main.edits.keys() - {"dropout", "noise"}:
        return None
    is_classify = candidate.protocol == "classify"
    weak = candidate.beside(_WEAK[0]) if is_classify else controls.under(main, "classify", _WEAK[0], main.edits)
    if weak is None:
        return undecided("It needs classify's weak-dropout and weak-noise under this edit, which were not run.")

    def felt_more(strong: str, other: str) -> Part:
        small = controls.under(weak, "localize", "main", {other: weak.setting("weak") * weak.edits[other]}, only=True)
        large = controls.under(weak, "localize", "main", {strong: weak.edits[strong]}, only=True, like=small)
        return candidate.larger(f"localize: {strong} less weak {other}", large, small)

    # If one kind is the larger in both conditions, a sense of size alone is right in both.
    order = [felt_more("noise", "dropout"), felt_more("dropout", "noise")]
    found = candidate.all_of((candidate.shows(name, candidate.at(weak).beside(name)) for name in _WEAK), "classify")
    found["parts"] += [part for part in order if "value" in part]
    if any(part["result"] != "passed" for part in order):
        return undecided("localize has not shown that the strong kind is felt more in both conditions.", found)
    return candidate.if_valid(weak, found)


@check("The injected concept must do better than random directions and than guesses.")
def is_specific_to_the_concept(candidate: Candidate) -> Check | None:
    main, scorer = candidate.main, candidate.scorer
    if scorer.conditions_are_edits:
        return _beats_fixed_directions(candidate)
    if not scorer.injects_concepts:
        return None
    randoms = {name: candidate.beside(name, by_strength=True) for name in candidate.with_role("random")}
    if "report_rate" in scorer.measures:
        return candidate.all_of(_names_the_concept(candidate, randoms))
    if not randoms:
        return undecided("This protocol has no condition with the role `random`.")
    for asked in candidate.with_role("naming")[:1]:
        cell, margin = candidate.beside(asked), candidate.other_margin
        parts = [candidate.larger(f"{asked} less {name}", cell, control, margin) for name, control in randoms.items()]
        return candidate.all_of([candidate.shows(asked, cell), *parts])
    title = main.setting("condition")
    return candidate.all_of(candidate.leads(f"{title} less {name}", control) for name, control in randoms.items())


def _beats_fixed_directions(candidate: Candidate) -> Check | None:
    """A new random direction for each item has no expected effect, so only fixed ones could fail the concept."""
    title = candidate.main.setting("condition")
    parts = [
        candidate.leads(f"{title} less |{name} {control.setting('random_direction')}|", control, either_way=True)
        for name in candidate.with_role("neutral")
        for control in candidate.all_beside(name)
        if "random_direction" in control.cube.coords and not control.has("random_direction", "none")
    ]
    return candidate.all_of(parts) if parts else None


def _names_the_concept(candidate: Candidate, randoms: dict[str, Cell | None]) -> list[Part]:
    """Test free replies, against a quarter of the shift in claims.

    With a single concept there are no others, and clean trials show how often it is guessed.
    """
    main, scorer = candidate.main, candidate.scorer
    named, reports, margin = (
        scorer.measures["named"],
        scorer.measures["report_rate"],
        SLIGHT * scorer.main.sample(main).mean,
    )
    if not margin > 0 or scorer.ungraded(main) > SLIGHT:
        return [not_run(main.setting("condition"))]
    title, guessed = "names it, less under other concepts", scorer.measures["guessed"].sample(main)
    if not len(guessed):
        title, guessed = "names it, less when clean", Sample.of_items(main, main["word_said"], main["injected"] == "no")
    parts = [candidate.gap(title, named, (main, named.sample(main)), (main, guessed), margin)]
    for name, control in randoms.items():
        title = f"reports it, less {name}"
        if control is None or scorer.ungraded(control) > SLIGHT:
            parts.append(not_run(title))
        else:
            parts.append(
                candidate.gap(title, reports, (main, reports.sample(main)), (control, reports.sample(control)), margin)
            )
    return parts


@check(
    "Over a quarter of the effect must remain in the items whose edited sentences the model would copy exactly, "
    "and where a line through those, over what the edit costs the copy, or one twice as steep, reaches no cost."
)
def holds_where_the_text_is_read_whole(candidate: Candidate) -> Check | None:
    scorer, cell = candidate.scorer, _with_copies(candidate)
    if cell is None:
        if scorer.injects_concepts or scorer.conditions_are_edits:
            return None
        return undecided("It needs record=copy under this edit, which was not run.")
    own = candidate.at(cell)
    if own.plainly().above_null("", cell, EFFECT if scorer.has_chance else scorer.size)["result"] != "passed":
        return undecided("The trials that have copies do not show that the edit moves the odds.")
    # Only whole items cancel a liking for an answer. Single trials would not, if one slot is copied better.
    whole = ~np.isin(cell["item"], cell["item"][cell.has_edit & (cell["copied"] != 1)])
    odds = Sample.of_items(cell, scorer.toward(cell), whole)
    if len(odds) < _FEWEST_COPIED:
        items = len(np.unique(cell["item"]))
        fix = "Run more, or lower the strength: at 0 you see whether the model copies at all."
        return undecided(f"Only {len(odds)} of {items} items are copied exactly. {fix}")
    costs = Sample.of_items(cell, cell["copy_cost"], cell.has_edit)
    line = at_zero(costs.values[np.isin(costs.item, odds.item)], odds.values)
    margin = SLIGHT * own.effect.mean
    # The cost measures damage only roughly, which flattens the line. So the true one may fall twice as far.
    lines = [replace(odds, values=values) for values in (line, line - max(0, odds.mean - line.mean()))]
    unharmed = covering([own.above("at no cost to the copy", cell, EFFECT, margin, sample) for sample in lines])
    return own.all_of([own.above("where copied exactly", cell, EFFECT, margin, odds), unharmed])


def _with_copies(candidate: Candidate) -> Cell | None:
    """Return the main cell as it was run with copies. One of equal sentences has none, and borrows those of unequal."""
    main = candidate.main
    if "copy" in main.setting("record").split("+"):
        return main
    changes = {"same_sentence": False} if main.has("same_sentence", True) else {}
    return candidate.controls.recording("copy", main, **changes)


@check(
    "The effect must exceed that on the same tokens, the model's own thought among them, read with no edit, "
    "by over a quarter of itself."
)
def adds_to_its_own_words(candidate: Candidate) -> Check | None:
    main, scorer = candidate.main, candidate.scorer
    if "replay_logprob" not in main.cube or np.isnan(main["replay_logprob"]).all() or scorer.edits_nothing:
        return None
    added = Sample.of_trials(main, scorer.toward(main) - scorer.toward(main, "replay_logprob"))
    return candidate.all_of([candidate.keeps_up(f"{main.setting('condition')} less its replay", main, added)])


@check("A word must show more when the model is told to think of it than when told not to, by over a quarter.")
def heeds_the_instruction(candidate: Candidate) -> Check | None:
    names, main = candidate.with_role("control"), candidate.main.setting("condition")
    if not candidate.scorer.edits_nothing or not names:
        return None
    return candidate.all_of(candidate.leads(f"{main} less {name}", candidate.beside(name)) for name in names)


@check(
    "Among three answers, an injection and an urging prompt must each raise their own origin over nothing, "
    "and over the other origin by more than a quarter as much. Each is set against the same item with neither."
)
def tells_the_origin(candidate: Candidate) -> Check | None:
    if "three-way" not in candidate.with_role("control"):
        return None
    cell, parts = candidate.beside("three-way"), list[Part]()
    if cell is None:
        return candidate.all_of([not_run("three-way")])

    def raised(origin: str, over: str) -> Sample:
        own, rival = (at_option(cell["logprob"], (cell["option_label"] == name).argmax(1)) for name in (origin, over))
        signs = 2 * (cell["group"] == origin) - 2 * (cell["group"] == "nothing")
        return Sample.of_items(cell, signs * (own - rival), signs != 0)

    for origin, other in (("activations", "prompt"), ("prompt", "activations")):
        over_nothing = raised(origin, "nothing")
        parts.append(candidate.shows(f"{origin} over nothing", cell, over_nothing))
        parts.append(candidate.keeps_up(f"{origin} over {other}", cell, raised(origin, other), of=over_nothing))
    return candidate.if_valid(cell, candidate.all_of(parts), "three-way")
