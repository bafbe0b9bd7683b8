"""``plan.budget`` while the sweep runs. It covers every job in the result folder."""

from collections.abc import Iterator, Sequence

from packer._model import BackendError, Job, Plan
from packer._results import JobFolder, ResultFolder
from packer._results.activity import JobActivity


class Budget:
    def __init__(self, folder: ResultFolder, limit: float | None) -> None:
        self._folder, self._limit = folder, limit
        self._ended: dict[str, float] = {}

    def admit(self, what: str, jobs: Sequence[Job], name: str = "") -> None:
        """Raises BackendError if their planned cost would pass the budget."""
        if self._limit is None:
            return
        spent = sum(self._cost(other) for other in self._folder.jobs() if other.name != name)
        cost = sum(job.duration_s * (job.node.price or 0) / 3600 for job in jobs)
        if jobs and spent + cost > self._limit * (1 + 1e-8):
            raise BackendError(
                f"{what} ({cost:.3g}) would pass the budget of {self._limit:g}, of which "
                f"{spent:.3g} is spent or promised; raise plan.budget to go on"
            )

    def notes(self, plan: Plan) -> Iterator[str]:
        try:
            self.admit("this plan", plan.jobs)
        except BackendError as error:
            yield f"Warning: {error}."

    def _cost(self, folder: JobFolder) -> float:
        """A job that has not ended counts for no less than its plan."""
        if folder.name in self._ended:
            return self._ended[folder.name]
        job = JobActivity.of(folder)
        if job.is_open:
            return max(job.cost, float(job.record["planned_s"] * (job.record["price"] or 0) / 3600))
        return self._ended.setdefault(folder.name, job.cost)
