"""Dividing a row into the stages that `traced.stages` runs."""

from collections import defaultdict

from selfprobe.engine.traced.types import Batch


def staged(batch: Batch, most: int) -> Batch:
    """A batch of one row, with the same readings. A stage holds only clean tokens or only edited ones, and no
    more than `most` of those unless they are one stretch. A token's ancestors are in its stage or before it."""
    [positions], [ends] = batch["positions"], batch["ends"]
    counts = {stretch["column"]: stretch["count"] for group in batch["groups"] for stretch in group["stretches"]}
    edited = {column + step for column, count in counts.items() for step in range(count)}
    # What is read of a stage crosses the socket whole, so the prompts' last tokens wait for a stage of their own.
    last = [pick for pick in sorted(batch["picks"]) if ends[pick] == pick + 1 and pick not in edited]
    waiting = set(last)
    by_turn: dict[int, list[int]] = defaultdict(list)  # clean tokens have even turns, and edited ones odd
    turns: list[int] = []  # those of the current token's ancestors
    for column, position in enumerate(positions):
        turn = turns[position - 1] if position else 0
        if turn % 2 != (column in edited):
            turn += 1
        turns[position:] = [turn]
        if column not in waiting:
            by_turn[turn].append(column)
    stages: list[list[int]] = []
    for _, columns in sorted(by_turn.items()):
        stages.append([])
        for column in columns:
            if stages[-1] and column in counts and len(stages[-1]) + counts[column] > most:
                stages.append([])
            stages[-1].append(column)
    return {**batch, "stages": [*stages, last] if last else stages}
