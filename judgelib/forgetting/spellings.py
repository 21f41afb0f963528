"""Linking the spellings that `redact` has given an id, under rules that may be long gone.

A placeholder holds the digest of what it hides. So no rule is needed to tell whether it fits.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import polars as pl

from judgelib.alignment.history import StoredRun
from judgelib.config import Config
from judgelib.forgetting.edits import Files
from judgelib.forgetting.texts import LoggedTexts
from judgelib.labels.erasing import ids_in
from judgelib.labels.examples import Pin
from judgelib.labels.journal import JournalFile
from judgelib.labels.redacting import Redaction
from judgelib.store import layout
from judgelib.store.calibrations import Calibration, Use, calibration_paths
from judgelib.store.forgotten import MASK, ForgottenIds, id_digest
from judgelib.store.item_ids import row_ids

_Parts = tuple[str, ...]  # plain text and digests in turn
_ID = pl.col("id")
_IS_PARTLY_MASKED = _ID.str.contains(MASK.pattern) & ~_ID.str.contains(f"^{MASK.pattern}$")


class MaskedIds:
    """Some ids that hold placeholders."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids: dict[_Parts, list[str]] = defaultdict(list)
        for id_ in ids:
            self._ids[tuple(MASK.split(id_))].append(id_)
        self._starts = {parts[: n + 1] for parts in self._ids for n in range(len(parts))}

    def hiding(self, id_: str, at: int = 0, before: _Parts = ()) -> Iterator[str]:
        """Those that are this id, with some stretches of it masked."""
        is_masked = len(before) % 2
        for end in range(at + is_masked, len(id_) + 1):
            parts = *before, id_digest(id_[at:end]) if is_masked else id_[at:end]
            if parts in self._starts:
                yield from self._ids.get(parts, ()) if end == len(id_) else ()
                yield from self.hiding(id_, end, parts)


class Spellings:
    """Every spelling of some ids that the logs or the store have, or that today's rules give."""

    def __init__(
        self, config: Config, files: Files, logs: LoggedTexts, given: Mapping[str, set[str]]
    ) -> None:
        self._files, self._given = files, given
        self._links: dict[str, set[str]] = defaultdict(set)
        self._recorded = pl.DataFrame({"id": list(self._read_records())}, {"id": pl.String})
        self._has_partly_masked = False
        if masked := set(filter(MASK.search, self._known())):
            self._unmask(masked, chain(logs.ids(), self._stored()))
        self._mask(self._known())
        redaction = Redaction(config)

        def respelt(id_: str) -> tuple[str, str]:
            return redaction.id(id_), redaction.item_id(id_)

        self.digests = {
            id_: {id_digest(s) for own in self._of(id_) for s in (own, *respelt(own))}
            for id_ in given
        }

    @property
    def unresolved(self) -> list[str]:
        """Those that were given masked, and may have other spellings that nothing links to them."""
        return [
            id_
            for id_ in self._given
            if all(map(MASK.search, self._of(id_)))
            and (self._has_partly_masked or not any(map(MASK.fullmatch, self._of(id_))))
        ]

    def _known(self) -> set[str]:
        return set().union(*map(self._of, self._given))

    def _of(self, id_: str) -> set[str]:
        found, new = set[str](), self._given[id_]
        while new:
            found |= new
            new = {other for own in new for other in self._links.get(own, ())} - found
        return found

    def _unmask(self, masked: set[str], batches: Iterable[pl.DataFrame]) -> None:
        whole = ForgottenIds(frozenset(map(id_digest, masked)))
        clues = {max(MASK.split(id_)[::2], key=len) for id_ in masked if not MASK.fullmatch(id_)}
        may_fit = whole.has("id") | ("" in clues)
        if clues - {""}:
            may_fit |= _ID.str.contains_any(list(clues - {""}))
        index = MaskedIds(masked)
        for batch in batches:
            for id_ in batch.filter(may_fit)["id"].drop_nulls().unique():
                for hidden in index.hiding(id_):
                    self._links[hidden].add(id_)

    def _mask(self, known: set[str]) -> None:
        """An id that is masked whole needs no link: it has the digest of the id itself."""
        for batch in self._stored():
            if masked := batch.filter(_IS_PARTLY_MASKED)["id"].to_list():
                self._has_partly_masked, index = True, MaskedIds(masked)
                for id_ in known:
                    self._links[id_].update(index.hiding(id_))

    def _stored(self) -> Iterator[pl.DataFrame]:
        yield self._recorded
        for folder in layout.VERDICTS:
            for file in self._files.store.files(folder, ".parquet"):
                yield from self._files.frames(file, ["id"])

    def _read_records(self) -> set[str]:
        """The ids in them. A drawn row that had to take another id is linked to its own."""
        files = self._files
        ids, (calibrations, uses) = set[str](), calibration_paths(files.store)
        for _, file in files.records(layout.LABEL_JOURNAL, JournalFile):
            ids.update(*map(ids_in, file.changes))
            draws = (draw for change in file.changes for draw in change.draws)
            for row in (row for draw in draws for row in draw.rows if row.logged_id):
                self._links[row.item.id].add(row.logged_id)
        for _, pin in files.records(layout.PINS, Pin):
            ids.update(item.id for item, _ in pin.examples)
        for _, run in files.records(layout.ALIGNMENTS, StoredRun):
            ids.update(*(tried.opinions for tried in run.judges.values()))
        for _, calibration in files.records(calibrations, Calibration):
            ids.update(trial.id for trial in calibration.trials)
        for _, use in files.records(uses, Use):
            ids.update(use.item_ids)
        return {own for id_ in ids for own in row_ids(id_)}
