"""Prometheus metrics: this process's, about requests, and the queue's, which all processes share."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, product
from typing import Any

import prometheus_client
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from ordfit.model.methods import METHODS
from ordfit.service.http.webhook_metrics import webhook_metrics
from ordfit.store.queue.metrics import DURATION_BUCKETS, OutcomeCount, QueueMetrics

MEDIA_TYPE = prometheus_client.CONTENT_TYPE_PLAIN_0_0_4
# A counter must be seen at zero first, or Prometheus's `increase()` misses its first event. So each has a
# series for every one of these values of its labels, as well as for any other that occurs.
_FINAL = ("succeeded", "failed", "cancelled")
_RETRY_CODES = ("worker_lost", "out_of_memory", "scratch_full", "internal_error")
_FAILURE_CODES = (
    *_RETRY_CODES, "time_limit", "invalid_input", "split_not_fitted", "fit_deleted", "separation",
    "cs_boundary", "disc_origin", "cs_origin", "no_convergence", "no_start", "improper", "one_category",
    "too_large", "database_full",
)  # fmt: skip


class RequestMetrics:
    def __init__(self) -> None:
        self.requests = prometheus_client.Counter(
            "ordfit_http_requests", "Requests answered.", ["operation", "status"], registry=None
        )
        self.seconds = prometheus_client.Histogram(
            "ordfit_http_request_seconds",
            "Time to answer a request, with any wait that it asked for.",
            ["operation"],
            buckets=(0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 60),
            registry=None,
        )

    def start_at_zero(self, document: Mapping[str, Any]) -> None:
        """Count from zero each status that the OpenAPI document gives an operation, and its crashes."""
        for operations in document["paths"].values():
            for operation in operations.values():
                for status in (*operation["responses"], 500):
                    self.requests.labels(operation["operationId"], status)

    def record(self, operation: str, status: int, seconds: float) -> None:
        self.requests.labels(operation, status).inc()
        self.seconds.labels(operation).observe(seconds)


def exposition(request_metrics: RequestMetrics, queue: QueueMetrics) -> bytes:
    return prometheus_client.generate_latest(_Snapshot(request_metrics, queue))


@dataclass(frozen=True)
class _Snapshot(Collector):
    request_metrics: RequestMetrics
    queue: QueueMetrics

    def collect(self) -> Iterator[Metric]:
        yield from self.request_metrics.requests.collect()
        yield from self.request_metrics.seconds.collect()
        queue = self.queue
        yield GaugeMetricFamily("ordfit_jobs_queued", "Jobs that wait for a worker.", queue.queued)
        yield GaugeMetricFamily("ordfit_jobs_running", "Jobs that a worker holds.", queue.running)
        yield GaugeMetricFamily(
            "ordfit_queue_age_seconds", "Age of the oldest queued job.", queue.oldest_queued_seconds
        )
        yield GaugeMetricFamily("ordfit_workers", "Workers that are alive.", queue.workers)
        yield GaugeMetricFamily("ordfit_worker_cores", "Cores of those workers.", queue.cores)
        yield from _counters(queue.outcomes)
        yield _durations(queue.outcomes)
        yield from webhook_metrics(queue.outboxes)


def _counters(counts: tuple[OutcomeCount, ...]) -> Iterator[Metric]:
    method: dict[str, Iterable[str]] = {"method": METHODS}
    counters: tuple[tuple[str, str, Container[str], dict[str, Iterable[str]]], ...] = (
        ("ordfit_jobs_finished", "Jobs that ended.", _FINAL, {"outcome": _FINAL, **method}),
        ("ordfit_job_failures", "Jobs that failed, by cause.", ["failed"], {"code": _FAILURE_CODES}),
        ("ordfit_job_retries", "Lost attempts that were made again.", ["retried"], {"code": _RETRY_CODES}),
        ("ordfit_jobs_handed_back", "Jobs that a stopping worker gave back.", ["handed_back"], method),
    )
    for name, meaning, outcomes, labels in counters:
        totals = Counter(dict.fromkeys(product(*labels.values()), 0))
        for count in counts:
            if count.outcome in outcomes:
                totals[tuple(getattr(count, label) for label in labels)] += count.jobs
        family = CounterMetricFamily(name, meaning, labels=list(labels))
        for values, total in totals.items():
            family.add_metric(values, total)
        yield family


def _durations(counts: tuple[OutcomeCount, ...]) -> Metric:
    by_method: dict[str, list[OutcomeCount]] = defaultdict(list, {method: [] for method in METHODS})
    for count in counts:
        if count.outcome == "succeeded":
            by_method[count.method].append(count)
    family = HistogramMetricFamily(
        "ordfit_job_seconds", "Run time of jobs that succeeded.", labels=["method"]
    )
    for method, own in by_method.items():
        cumulative = accumulate(
            sum(count.jobs for count in own if count.bound == bound) for bound in DURATION_BUCKETS
        )
        buckets = list(zip(map(floatToGoString, DURATION_BUCKETS), cumulative, strict=True))
        family.add_metric([method], buckets, sum(count.seconds for count in own))
    return family
