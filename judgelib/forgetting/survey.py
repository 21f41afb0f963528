"""Following every route from some ids to what the store holds of their rows. It writes nothing."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from judgelib.config import Config
from judgelib.forgetting.edits import Edit, Files
from judgelib.forgetting.labelled import find_labelled, known_judges
from judgelib.forgetting.records import ERASED_EXAMPLE, Records
from judgelib.forgetting.replies import Place, Replies
from judgelib.forgetting.spellings import Spellings
from judgelib.forgetting.texts import ItemTexts, LoggedTexts
from judgelib.judge.prompt import content_key
from judgelib.labels.store import LabelStore
from judgelib.store import layout
from judgelib.store.bucket import Bucket
from judgelib.store.forgotten import ForgottenIds, Unfinished


class Survey:
    """What there is to erase. It adds the links that it finds to the job."""

    def __init__(
        self, config: Config, store: Bucket, job: Unfinished, given: Mapping[str, set[str]]
    ) -> None:
        self._files = files = Files(store)
        # Listed first, so that any that a living writer has are gone before they are deleted.
        staged = store.files(layout.STAGING)
        self._judges = known_judges(config, files)
        self._logs = LoggedTexts(config, self._judges)
        spellings = Spellings(config, files, self._logs, given)
        self.digests, self._unresolved = spellings.digests, spellings.unresolved
        job.ids.update(*self.digests.values())
        self._job, self._ids = job, ForgottenIds(frozenset(job.ids))
        self._labelled = labelled = find_labelled(config, files, self._ids)

        logged, keys = self._logs.of_rows(self._ids.has("id"))
        items = [*labelled.items, *labelled.pinned]
        keys |= labelled.trial_keys | ItemTexts(items).keys(self._judges.values())
        job.keys.update(key.hex() for key in keys)
        job.to_calibrate = labelled.to_calibrate | job.to_calibrate
        replies = Replies(files, job)
        self._find_quoting({place.version for place in replies.places})
        judged = replies.trace()
        named = logged | {item.id for item in items}
        self.found = {
            d for id_ in named | judged | labelled.sighted for d in self._ids.digests_of(id_)
        }

        self.file_edits = list(replies.edits(self._claims))
        damaged = [path for path in files.damaged if layout.place_of(path).kind == layout.CACHE]
        damaged += [file.path for file in store.files(layout.QUARANTINE)]
        self.file_edits += [files.deletion(path, "damaged files of replies") for path in damaged]
        self.file_edits += [files.deletion(file.path, "half-written files") for file in staged]

    def record_edits(self) -> Iterator[Edit]:
        """As the records are now, since an import takes no lease."""
        return Records(self._files, self._job).edits()

    @property
    def gaps(self) -> list[str]:
        """Where something may be left."""
        gaps = [f"The logs were not searched: {problem}" for problem in sorted(self._logs.problems)]
        if ids := self._unresolved:
            gaps.append(
                f"{len(ids):,} of the ids, such as {ids[0][:80]!r}, are redacted, and nothing says "
                "what they hide. Other `redact` rules would spell them otherwise: run this again "
                "with the ids as the logs had them."
            )
        return gaps + [
            f"A file was not searched: {error}"
            for path, error in self._files.damaged.items()
            if layout.place_of(path).kind != layout.CACHE
        ]

    def _find_quoting(self, versions: set[str]) -> None:
        """Those whose prompt held one of the rows, or may have.

        An item may read otherwise today than it did then. So an example is taken for one of
        theirs unless it is known to be another's.
        """
        if not self._labelled.pinned:
            return
        self._job.quoting |= versions - self._judges.keys() - {""}
        theirs, others = ItemTexts(self._labelled.pinned), ItemTexts(self._labelled.other_pinned)
        for version, judge in self._judges.items():
            shown = {content_key(text) for text, _ in judge.examples if text != ERASED_EXAMPLE}
            if shown and (lost := shown - (others.keys([judge]) - theirs.keys([judge]))):
                self._job.quoting.add(version)
                self._job.keys.update(key.hex() for key in lost)

    def _claims(self, place: Place) -> Iterable[list[bytes]] | None:
        if place.is_of_checks:
            return []  # a checked file may hold anyone's words, under any id or none
        if place.day:
            return self._logs.of_day(place.day, place.version)
        if not (self._labelled.items or self._labelled.sighted):
            return None  # they were never judged as items
        judge = self._judges.get(place.version)
        return [list(self._other_items.keys([judge] if judge else self._judges.values()))]

    @cached_property
    def _other_items(self) -> ItemTexts:
        labels = LabelStore.as_stored(self._files.store)  # as judges before `redact` saw them
        drawn = (row.item for draw in labels.draws.values() for row in draw.rows)
        return ItemTexts([i for i in (*labels.items.values(), *drawn) if i.id not in self._ids])
