"""Following every route from some ids to what the store holds of their rows. It writes nothing."""

from collections.abc import Iterable, Iterator

from judgelib.config import Config
from judgelib.forgetting.edits import Edit, Files
from judgelib.forgetting.labelled import find_labelled, known_judges
from judgelib.forgetting.records import Records
from judgelib.forgetting.replies import Place, Replies
from judgelib.forgetting.texts import LoggedTexts, item_keys
from judgelib.judge.prompt import content_key
from judgelib.labels.store import LabelStore
from judgelib.store import layout
from judgelib.store.bucket import Bucket
from judgelib.store.forgotten import ForgottenIds, Unfinished


class Survey:
    """What there is to erase. It adds the links that it finds to the job."""

    def __init__(self, config: Config, store: Bucket, job: Unfinished) -> None:
        self._files = files = Files(store)
        self._job, self._ids = job, ForgottenIds(frozenset(job.ids))
        # Listed first, so that any that a living writer has are gone before they are deleted.
        staged = store.files(layout.STAGING)
        self._labels, self._judges = LabelStore(store), known_judges(config, files)
        self._labelled = labelled = find_labelled(config, files, self._ids)
        self._logs = LoggedTexts(config, self._judges)

        logged, keys = self._logs.of_rows(self._ids.has("id"))
        items = [*labelled.items, *labelled.pinned]
        keys |= labelled.trial_keys | item_keys(self._judges.values(), items)
        job.keys.update(key.hex() for key in keys)
        job.to_calibrate = labelled.to_calibrate | job.to_calibrate
        replies = Replies(files, job)
        job.quoting.update(self._quoting({place.version for place in replies.places}))
        judged = replies.trace()
        named = logged | {item.id for item in items}
        self._has_lost_text = not named.issuperset(labelled.sighted)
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
        return gaps + [
            f"A file was not searched: {error}"
            for path, error in self._files.damaged.items()
            if layout.place_of(path).kind != layout.CACHE
        ]

    def _quoting(self, versions: set[str]) -> Iterator[str]:
        """Those whose prompt held one of the rows, or may have, since there is no record of it."""
        if pinned := self._labelled.pinned:
            yield from versions - self._judges.keys() - {""}
            for version, judge in self._judges.items():
                if item_keys([judge], pinned) & {content_key(text) for text, _ in judge.examples}:
                    yield version

    def _claims(self, place: Place) -> Iterable[list[bytes]] | None:
        if place.day:
            return self._logs.of_day(place.day, place.version)
        judge = self._judges.get(place.version)
        if not (self._has_lost_text or (self._labelled.items and not judge)):
            return None  # the rows' keys are known here
        items = [row.item for draw in self._labels.draws.values() for row in draw.rows]
        items += self._labels.items.values()
        return [list(item_keys([judge] if judge else self._judges.values(), items))]
