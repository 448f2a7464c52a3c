"""When in a job a cleanup runs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Phase:
    job_is_over: bool
    between_jobs: bool  # a hook: the job's containers have not started yet, or have been stopped


PHASES = {
    "step": Phase(job_is_over=False, between_jobs=False),
    "post": Phase(job_is_over=True, between_jobs=False),
    "job-started": Phase(job_is_over=False, between_jobs=True),
    "job-completed": Phase(job_is_over=True, between_jobs=True),
}
