"""Passing over the traces of a queue on which a template fails."""

from typing import NamedTuple

from judgelib.errors import InputError
from judgelib.labelling.drawing.stream import Trace
from judgelib.labelling.page.screen_data import PassedOver
from judgelib.labels.items import ItemView
from judgelib.labels.records import Item

_NO_TEXT = "The input template gives no text for it."


class _Failure(NamedTuple):
    id: str
    fingerprint: int
    reason: str


class TemplateFailures:
    """Renders one queue's traces, and remembers the failures, so that each costs only once."""

    def __init__(self, views: dict[str, ItemView]) -> None:
        self._views = views
        self._failed: dict[str, dict[str, _Failure]] = {name: {} for name in views}
        self.has_fitted = False

    def texts(self, trace: Trace) -> dict[str, str]:
        """By criterion, without those whose template fails."""
        texts = {name: text for name in trace.links if (text := self._text(name, trace))}
        self.has_fitted |= bool(texts)
        return texts

    def reason(self, name: str, trace: Trace) -> str | None:
        failed = self._failed[name].get(trace.key)
        return failed.reason if failed and failed.fingerprint == _fingerprint(trace.item) else None

    def passed_over(self) -> list[PassedOver]:
        return [
            PassedOver(name, len(failed), last.id, last.reason)
            for name, failed in self._failed.items()
            if failed
            for last in [next(reversed(failed.values()))]
        ]

    def _text(self, name: str, trace: Trace) -> str | None:
        if self.reason(name, trace):
            return None
        try:
            text, reason = self._views[name].text(trace.item), _NO_TEXT
        except InputError as error:
            text, reason = None, str(error)
        self._failed[name].pop(trace.key, None)
        if not text:
            self._failed[name][trace.key] = _Failure(
                trace.item.id, _fingerprint(trace.item), reason
            )
        return text


def _fingerprint(item: Item) -> int:
    """To tell that a row was logged anew. It is cheap, since a text keeps its hash."""
    texts = (value for value in item.fields.values() if isinstance(value, str))
    return hash((item.day, *item.fields, *texts))
