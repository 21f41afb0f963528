"""A run's summary in Prometheus's text format, for a textfile collector or a Pushgateway."""

from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge, write_to_textfile

from judgelib.errors import InputError
from judgelib.store.runs import RunRecord

_OF_THE_RUN = {
    "exit_code": "The exit code.",
    "seconds": "How long the run took.",
    "calls": "Requests sent.",
    "refused": "Requests refused by a rate limit.",
    "input_tokens": "Prompt tokens.",
    "output_tokens": "Completion tokens.",
    "usd": "Dollars spent.",
}
_OF_THE_DAY = {
    "n_rows": "Rows in the newest day.",
    "n_unjudged": "Its sampled rows with no verdict.",
    "raw_rate": "The judge's own pass rate.",
    "estimate": "The corrected pass rate.",
    "ci_low": "The lower limit of its interval.",
    "ci_high": "The upper limit of its interval.",
}
_OF_A_FIGURE = {
    "raw": "The judge's own {}.",
    "estimate": "The corrected {}.",
    "ci_low": "The lower limit of the corrected {}.",
    "ci_high": "The upper limit of the corrected {}.",
}


def write_prometheus(record: RunRecord, path: Path) -> None:
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"judgelib_{name}", meaning, labels, registry=registry)

    gauge("run_started_timestamp_seconds", "When it began.").set(record.started_at.timestamp())
    gauge("run_alerts", "Alerts that fired.").set(len(record.alerts))
    for name, meaning in _OF_THE_RUN.items():
        if (value := getattr(record, name)) is not None:
            gauge(f"run_{name}", meaning).set(value)
    days = sorted(record.days, key=lambda day: day.date)
    newest = {day.criterion: day for day in days if day.action != "no_logs"}
    for name, meaning in _OF_THE_DAY.items():
        by_criterion = gauge(name, meaning, "criterion")
        for criterion, day in newest.items():
            if (value := getattr(day, name)) is not None:
                by_criterion.labels(criterion).set(value)
    classes = {criterion: day.classes for criterion, day in newest.items() if day.classes}
    for name, meaning in _OF_A_FIGURE.items() if classes else ():
        shares = gauge(f"share_{name}", meaning.format("share of a label"), "criterion", "label")
        means = gauge(f"mean_{name}", meaning.format("mean of a scale"), "criterion")
        for criterion, own in classes.items():
            for label, share in own.shares.items():
                if (value := getattr(share, name)) is not None:
                    shares.labels(criterion, label).set(value)
            if own.mean and (value := getattr(own.mean, name)) is not None:
                means.labels(criterion).set(value)
    try:
        write_to_textfile(str(path), registry)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
