"""Snakemake's door to every backend: it hands node jobs to the driver and reports their end."""

import threading
from pathlib import Path
from typing import Any

from snakemake_interface_executor_plugins.executors.base import AbstractExecutor, SubmittedJobInfo
from snakemake_interface_executor_plugins.settings import CommonSettings

common_settings = CommonSettings(
    non_local_exec=True,
    implies_no_shared_fs=False,
    job_deploy_sources=False,
    auto_deploy_default_storage_provider=False,
)


class Executor(AbstractExecutor):  # type: ignore[misc]
    def __init__(self, workflow: Any, logger: Any) -> None:
        from packer._snakemake.invocation import (
            Invocation,  # Snakemake imports every plugin on every call.
        )

        super().__init__(workflow, logger)
        self.call = Invocation.in_progress()
        self.call.open()
        self.jobs: dict[str, SubmittedJobInfo] = {}
        self.stopping = threading.Event()
        self.watcher = threading.Thread(target=self._watch, daemon=True)
        self.watcher.start()

    def run_job(self, job: Any) -> None:
        name = job.wildcards["job"]
        self.jobs[name] = SubmittedJobInfo(job, external_jobid=name)
        self.report_job_submission(self.jobs[name])
        self.call.release(name)

    def _watch(self) -> None:
        try:
            while not self.stopping.wait(0.05):
                for name in self.call.driver.step() if self.jobs else ():
                    # However the job ended: a failed Snakemake job would allow no further round.
                    ended = self.jobs.pop(name)
                    Path(ended.job.output[0]).touch()
                    self.report_job_success(ended)
        except Exception as error:
            self.workflow.scheduler.executor_error_callback(error)

    def shutdown(self) -> None:
        self.stopping.set()
        self.watcher.join()

    def cancel(self) -> None:
        self.shutdown()
        self.call.cancel()

    def handle_job_success(self, job: Any) -> None:
        pass

    def handle_job_error(self, job: Any) -> None:
        pass
