"""The ids of jobs in flight, kept beside the cube so that the next run can collect them."""

import json
from pathlib import Path

from selfprobe.errors import RunError
from selfprobe.files import beside, replacing
from selfprobe.hashing import digest


class Ledger:
    """Job ids, each with the digests of its passes, batch by batch.

    A digest stands for a pass's tokens, edits and options, so a saved job can only ever supply readings
    to the very passes that it ran. `owner` covers the rest: the host, the model, what is recorded, and any
    trace of the protocol's own.
    """

    def __init__(self, out: Path | None, *owner: object) -> None:
        self._path = out and beside(out, f"jobs-{digest(*owner)[:8]}.json")
        self.jobs: dict[str, list[list[str]]] = {}
        if self._path and self._path.exists():
            try:
                self.jobs = dict(json.loads(self._path.read_text(encoding="utf-8")))
            except (OSError, ValueError, TypeError):
                self.jobs = {}  # nothing is lost but time: those jobs are sent again

    def add(self, job_id: str, digests: list[list[str]]) -> None:
        self.jobs[job_id] = digests
        self._write()

    def drop(self, job_ids: list[str]) -> None:
        self.jobs = {job_id: digests for job_id, digests in self.jobs.items() if job_id not in job_ids}
        self._write()

    def _write(self) -> None:
        if self._path is None:
            return
        try:
            if self.jobs:
                with replacing(self._path) as draft:
                    draft.write_text(json.dumps(self.jobs), encoding="utf-8")
            else:
                self._path.unlink(missing_ok=True)
        except OSError as error:
            raise RunError(f"Could not write {self._path}: {error.strerror}.") from error
