"""Which trace each open page has, so that two people do not label the same one."""

import time
from typing import NamedTuple

HOLD_SECONDS = 600.0  # from the last sign that someone is at the page


class BrowserTab(NamedTuple):
    """A person's browser tab. It is blank until a page has loaded, and for a program."""

    annotator: str
    tab: str = ""


class TraceHolds:
    """The item that each tab holds. It is kept in memory, so two servers know nothing of it."""

    def __init__(self) -> None:
        self._held: dict[BrowserTab, tuple[str, float]] = {}

    def others(self, tab: BrowserTab) -> dict[BrowserTab, str]:
        """Who else has which item."""
        now = time.monotonic()
        self._held = {s: own for s, own in self._held.items() if now - own[1] < HOLD_SECONDS}
        return {other: id_ for other, (id_, _) in self._held.items() if other != tab}

    def holder(self, tab: BrowserTab, id_: str) -> BrowserTab | None:
        """Who keeps a tab from going back to an item. One's own page may just be reloading."""
        for other, held in self.others(tab).items():
            if held == id_ and (other.annotator != tab.annotator or (other.tab and tab.tab)):
                return other
        return None

    def hold(self, tab: BrowserTab, id_: str) -> None:
        loading = tab._replace(tab="")
        if self._held.get(loading, [None])[0] == id_:
            self.leave(loading)
        self._held[tab] = id_, time.monotonic()

    def leave(self, tab: BrowserTab) -> None:
        self._held.pop(tab, None)
