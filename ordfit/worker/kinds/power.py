"""The power of a test at several sizes, by fitting data that is drawn from the model."""

from ordfit.analysis.power.curve import power_result
from ordfit.analysis.power.replicates import power_by_size
from ordfit.analysis.power.study import Study
from ordfit.fitting import fit
from ordfit.inference.run import Run
from ordfit.worker.job_kind import JobKind, JobOutput


def run_power(stored: bytes, run: Run) -> JobOutput:
    study = Study.from_bytes(stored)
    result = power_result(study, power_by_size(study, fit, run))
    return JobOutput(result.model_dump_json().encode(), list)


KIND = JobKind(run=run_power, advice="Ask for fewer replicates or sizes, or for maximum likelihood.")
