"""From a profile to its verdict."""

from mpitrace.analysis.efficiency import efficiency
from mpitrace.analysis.result import ACCEPTABLE_EFFICIENCY, Diagnosis, JobDiagnosis
from mpitrace.profile.model import Job, Profile


def diagnose(profile: Profile) -> Diagnosis:
    return Diagnosis(tuple(_diagnose_job(job) for job in profile.jobs if job.ranks))


def _diagnose_job(job: Job) -> JobDiagnosis:
    figures = efficiency(job.ranks)
    if figures.parallel is None:
        return JobDiagnosis(job, "inconclusive", "no rank's MPI time is known", figures)
    summary = f"the ranks do useful work {figures.parallel:.0%} of the time"
    is_healthy = figures.parallel >= ACCEPTABLE_EFFICIENCY
    return JobDiagnosis(job, "healthy" if is_healthy else "inefficient", summary, figures)
