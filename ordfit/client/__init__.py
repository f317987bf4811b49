"""The Python client of an ordfit service. It imports none of the service itself.

>>> fit = Client("http://127.0.0.1:8000").fit("rating ~ temperature + (1 | judge)", wine)
>>> fit.summary()
"""

from ordfit.client.answers import Comparison, Hypotheses, Power, Scores, Scoring, Simulation
from ordfit.client.client import Client
from ordfit.client.errors import (
    ConvergenceWarning,
    InvalidRequest,
    JobFailed,
    OrdfitError,
    ServiceError,
    Unreachable,
)
from ordfit.client.fits import Fit
from ordfit.client.jobs import Batch, Job
from ordfit.client.plots import Plot
from ordfit.client.records import Dataset

__all__ = [
    "Batch",
    "Client",
    "Comparison",
    "ConvergenceWarning",
    "Dataset",
    "Fit",
    "Hypotheses",
    "InvalidRequest",
    "Job",
    "JobFailed",
    "OrdfitError",
    "Plot",
    "Power",
    "Scores",
    "Scoring",
    "ServiceError",
    "Simulation",
    "Unreachable",
]
