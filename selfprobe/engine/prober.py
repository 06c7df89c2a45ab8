"""Trials that a search asks for one round at a time, each on fresh items. They belong to no cube."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing

import numpy as np

from selfprobe.analysis.scores import picks
from selfprobe.engine.runner import runner_for
from selfprobe.engine.work import Chunk, Work
from selfprobe.errors import RunError
from selfprobe.models.kept import Kept


class Prober:
    def __init__(self, work: Work, kept: Kept) -> None:
        for arm in work.arms:
            list(work.checked_items(arm))
        self.source, self._work, self._runner = work.source, work, runner_for(work, None, kept)
        self._arms = {(dict(arm.settings)["perturbation"], arm.name): arm for arm in work.arms}

    def open(self, report: Callable[[str], None]) -> AbstractContextManager[None]:
        return self._runner.open(report)

    @property
    def dtype(self) -> str:
        """Known once it is open."""
        return self._runner.facts["dtype"]

    def read(self, asked: Sequence[tuple[str, str, float, int]], first: int) -> list[tuple[np.ndarray, float]]:
        """For each (perturbation, condition, strength, items): the credit [items, trials] and the option mass.

        Items are numbered on from `first`, and so take the wordings in turn.
        """
        work, found = self._work, []
        chunk: Chunk = {}
        [layers] = work.layers.values()
        for place, (kind, condition, strength, items) in enumerate(asked):
            arm = self._arms[kind, condition]
            found.append(np.full((2, items, work.size(arm)), np.nan))
            for item in range(items):
                for trial, prompt in enumerate(work.item(arm, first + item).prompts):
                    one = work.to_pass(arm.settings, first + item, prompt, layers, strength)
                    chunk.setdefault(one, []).append((place, item, trial, getattr(prompt.trial, "truth", 0), 0))
            first += items
        with closing(self._runner.read([chunk])) as batches:
            for slots, readings in batches:
                if not readings["finite"].all():
                    raise RunError(
                        f"{self.source.label} gave logits that are not finite. Lower --strength, or try float32."
                    )
                picked = picks(readings["logprob"].numpy(), "option")
                for some, pick, mass in zip(slots, picked, readings["option_mass"].tolist(), strict=True):
                    for place, item, trial, truth, _ in some:
                        found[place][:, item, trial] = pick[truth], mass
        return [(credit, float(mass.mean())) for credit, mass in found]
