"""What /metrics reports."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from kevalcli.core.status import Status
from kevalcli.engine.engine import Engine

_SECONDS = (0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 600)


class Metrics(Collector):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.registry = registry = CollectorRegistry()
        self.responses = Counter("keval_responses", "Responses to /v1 requests.", ["code"], registry=registry)
        self.evaluations = Counter("keval_evaluations", "Finished evaluations.", ["status"], registry=registry)
        self.repeats = Counter("keval_repeats", "Sources that were not evaluated again.", registry=registry)
        self.cancelled = Counter("keval_cancelled", "Evaluations that nobody waited for.", registry=registry)
        self.unsaved = Counter("keval_unsaved", "Results that the run folder did not take.", registry=registry)
        self.seconds = Histogram("keval_answer_seconds", "From request to result.", buckets=_SECONDS, registry=registry)
        for status in Status:
            self.evaluations.labels(status)
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        """The engine's own figures, as they are now."""
        yield GaugeMetricFamily("keval_pending", "Unfinished evaluations.", self._engine.pending)
        yield GaugeMetricFamily("keval_pending_limit", "The size of the queue.", self._engine.max_pending)
        retries = CounterMetricFamily("keval_retries", "Evaluations that were tried again.", labels=["why"])
        for why, count in self._engine.retries.items():
            retries.add_metric([why.value], count)
        devices = GaugeMetricFamily("keval_device_ready", "Whether a device's judge is ready.", labels=["device"])
        for label, state in self._engine.devices.items():
            devices.add_metric([label], state == "ready")
        yield from (retries, devices)
