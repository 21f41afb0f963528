"""Which trace each open page has, so that two people do not label the same one."""

import time
from typing import NamedTuple

HOLD_SECONDS = 600.0  # from the last sign that someone is at the page


class Seat(NamedTuple):
    """A person's browser tab. It is blank until a page has loaded, and for a program."""

    annotator: str
    tab: str = ""


class Seats:
    """The item that each seat holds. It is kept in memory, so two servers know nothing of it."""

    def __init__(self) -> None:
        self._held: dict[Seat, tuple[str, float]] = {}

    def others(self, seat: Seat) -> dict[Seat, str]:
        """Who else has which item."""
        now = time.monotonic()
        self._held = {s: own for s, own in self._held.items() if now - own[1] < HOLD_SECONDS}
        return {other: id_ for other, (id_, _) in self._held.items() if other != seat}

    def rival(self, seat: Seat, id_: str) -> Seat | None:
        """Who keeps a seat from going back to an item. One's own page may just be reloading."""
        for other, held in self.others(seat).items():
            if held == id_ and (other.annotator != seat.annotator or (other.tab and seat.tab)):
                return other
        return None

    def hold(self, seat: Seat, id_: str) -> None:
        loading = seat._replace(tab="")
        if self._held.get(loading, [None])[0] == id_:
            self.leave(loading)
        self._held[seat] = id_, time.monotonic()

    def leave(self, seat: Seat) -> None:
        self._held.pop(seat, None)
