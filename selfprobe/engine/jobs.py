"""Passes gathered into NDIF jobs. Queueing dominates, so a job carries many batches."""

from selfprobe.engine import proof
from selfprobe.engine.plan import Limits
from selfprobe.engine.work import Work

JOB_TOKENS = 64_000
JOB_SECONDS = 20 * 60
"""A job returns what it has after this long; the public service would end it after an hour."""
_BATCH_TOKENS = 2048
"""A shared server grants a job little memory beside the weights."""


def first_limits(work: Work, shares: bool) -> Limits:
    layout, longest = work.source.layout, len(work.longest)
    return Limits(
        tokens=max(_BATCH_TOKENS, 2 * longest),
        passes=work.request.where.batch_size or 2**20,
        row=proof.widest_row(layout, longest) if shares else 0,
    )
