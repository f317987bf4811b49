"""The outbox in Prometheus's terms. Any owner may read the metrics, so they name none."""

from collections.abc import Iterator, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from ordfit.store.webhooks.outbox_metrics import OutboxMetrics


def webhook_metrics(outboxes: Sequence[OutboxMetrics]) -> Iterator[Metric]:
    yield GaugeMetricFamily(
        "ordfit_webhooks_waiting", "Messages in the outbox.", sum(outbox.waiting for outbox in outboxes)
    )
    yield GaugeMetricFamily(
        "ordfit_webhook_age_seconds",
        "Age of the oldest message in the outbox.",
        max((outbox.oldest_seconds for outbox in outboxes), default=0),
    )
    yield GaugeMetricFamily(
        "ordfit_webhook_endpoints_disabled",
        "Endpoints that answered 410 Gone.",
        sum(outbox.disabled for outbox in outboxes),
    )
    attempts = CounterMetricFamily("ordfit_webhook_attempts", "Attempts at delivery.", labels=["outcome"])
    attempts.add_metric(["delivered"], sum(outbox.delivered for outbox in outboxes))
    attempts.add_metric(["failed"], sum(outbox.failed for outbox in outboxes))
    yield attempts
    dropped = CounterMetricFamily("ordfit_webhooks_dropped", "Messages given up on.", labels=["cause"])
    dropped.add_metric(["expired"], sum(outbox.expired for outbox in outboxes))
    dropped.add_metric(["overflow"], sum(outbox.overflow for outbox in outboxes))
    yield dropped
