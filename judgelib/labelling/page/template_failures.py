"""Passing over the traces of a queue on which a template fails."""

from judgelib.errors import InputError
from judgelib.labelling.drawing.stream import DrawnTrace as Trace
from judgelib.labelling.page.screen_data import PassedOver
from judgelib.labels.items import ItemView
from judgelib.labels.records import Item

_NO_TEXT = "The input template gives no text for it."


class Rendering:
    """Renders one queue's traces, and remembers the failures, so that each costs only once."""

    def __init__(self, views: dict[str, ItemView]) -> None:
        self._views = views
        self._failed: dict[str, dict[str, tuple[Item, str]]] = {name: {} for name in views}
        self.has_fitted = False

    def texts(self, trace: Trace) -> dict[str, str]:
        """By criterion, without those whose template fails."""
        texts = {name: text for name in trace.links if (text := self._text(name, trace))}
        self.has_fitted |= bool(texts)
        return texts

    def reason(self, name: str, trace: Trace) -> str | None:
        item, reason = self._failed[name].get(trace.key, (None, None))
        return reason if item == trace.item else None

    def passed_over(self) -> list[PassedOver]:
        return [
            PassedOver(name, len(failed), item.id, reason)
            for name, failed in self._failed.items()
            if failed
            for item, reason in [next(reversed(failed.values()))]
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
            self._failed[name][trace.key] = trace.item, reason
        return text
