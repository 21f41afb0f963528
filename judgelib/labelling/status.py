"""What has been labelled, how far the annotators agree, and what is still missing."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from itertools import combinations

from judgelib.choices import Choices
from judgelib.config import Config
from judgelib.config.criterion import Criterion
from judgelib.errors import InputError
from judgelib.labelling.progress import AuditProgress, progress_of_all, progress_warnings
from judgelib.labelling.retiring import held_out_items
from judgelib.labels.examples import pin_examples, redacted_pin
from judgelib.labels.items import prepare
from judgelib.labels.records import SPLITS, Vote
from judgelib.labels.store import LabelStore
from judgelib.labels.votes import Votes, annotator_key, square_table
from judgelib.stats.agreement import cohen_kappa, krippendorff_alpha, landis_koch
from judgelib.store.bucket import Bucket
from judgelib.store.forgotten import unfinished_warnings
from judgelib.store.leases import in_use

FEWEST_LABELS = 60
FEWEST_OF_A_CLASS = 30
FEWEST_OF_A_LABEL = 15  # where nothing passes
_ANNOTATORS_COMPARED = 6


@dataclass(frozen=True)
class Pair:
    """Two annotators' agreement, on the items that both labelled."""

    first: str
    second: str
    n: int
    kappa: float | None
    interpretation: str | None


@dataclass(frozen=True)
class Ruling:
    """An item whose label one person decided."""

    id: str
    label: str
    annotator: str
    audit: str  # its held-out draw, if it has one


@dataclass(frozen=True)
class LabelStatus:
    """One criterion's labels: their counts, their agreement, and what is missing."""

    counts: dict[str, dict[str, int]]  # by split, then label; without held-out draws
    ties: list[str]
    rulings: list[Ruling]
    left_out: list[str]
    annotators: dict[str, int]
    saw_others: int  # votes given in sight of others', which alpha and the pairs leave out
    alpha: float | None
    alpha_kind: str  # nominal or ordinal
    kappa_kind: str  # of the pairs: unweighted or quadratic-weighted
    pairs: list[Pair]  # among the busiest annotators
    # Still wanted in dev and test: passes and fails, or each label where none passes. 0 with draws.
    missing: dict[str, int]
    examples: list[str] | None  # None if none are pinned
    audits: list[AuditProgress]  # the draws
    retired: int  # held-out labels
    retired_before: date | None
    warnings: list[str]


def label_status(config: Config) -> dict[str, LabelStatus]:
    """The state of each criterion's labels. Writes nothing."""
    label_store = LabelStore(Bucket(config.store), config)
    return {name: _status(config, label_store, name) for name in config.criteria}


def refresh_examples(config: Config, criterion: str | None = None) -> dict[str, list[str]]:
    """Choose few-shot examples afresh, and return their ids. New ones make a new judge version."""
    names = [criterion] if criterion else list(config.criteria)
    names = [name for name in names if config.criterion(name).few_shot]
    if not names:
        raise InputError("few_shot is off. Turn it on with `few_shot: {}` under the criterion.")
    store, chosen = Bucket(config.store), {}
    with in_use(store):
        label_store = LabelStore(store, config)
        for name in names:
            prepare(config, label_store, name)
            examples = pin_examples(label_store, name, config.criteria[name], refresh=True)
            chosen[name] = [item.id for item, _ in examples]
    return chosen


def _status(config: Config, label_store: LabelStore, name: str) -> LabelStatus:
    criterion = config.criteria[name]
    states = dict(sorted(label_store.item_states(name, criterion).items()))
    counts = Counter(
        (split, found.label)
        for split in SPLITS
        for found in label_store.labelled_items(name, criterion, split)
    )
    voted, raters = _voted_on(label_store, name), _Raters(criterion)
    cast = [vote for votes, id_ in voted for vote in votes.on(id_)]
    annotators = Counter(who for votes, id_ in voted for who in raters.labels(votes.on(id_)))
    ratings = [raters.labels(votes.independent(id_)) for votes, id_ in voted]
    busiest = sorted(annotator for annotator, _ in annotators.most_common(_ANNOTATORS_COMPARED))
    draws = label_store.draws_for(name)
    missing = _missing(criterion, [x for split, x in counts.elements() if split != "train"])
    held_out = held_out_items(config, label_store, name) if label_store.retired_before(name) else []
    pin = redacted_pin(label_store, name, criterion)
    scale = list(criterion.scale) or None
    if scale:  # a label that does not apply is at no distance from any grade
        ratings = [{who: x for who, x in labels.items() if x in scale} for labels in ratings]
    pairs = (_pair(ratings, *two, criterion) for two in combinations(busiest, 2))
    status = LabelStatus(
        counts={split: {x: counts[split, x] for x in criterion.labels} for split in SPLITS},
        ties=[id_ for id_, state in states.items() if state.label is None],
        rulings=list(_rulings(label_store, name, raters)),
        left_out=[id_ for id_, state in states.items() if state.split is None],
        annotators=dict(annotators.most_common()),
        saw_others=sum(vote.saw_others for vote in cast),
        alpha=krippendorff_alpha((list(labels.values()) for labels in ratings), scale=scale),
        alpha_kind="ordinal" if scale else "nominal",
        kappa_kind="quadratic-weighted" if scale else "unweighted",
        pairs=[pair for pair in pairs if pair.n],
        # Draws need no quota, and hunting for failures to fill one would bias the figures.
        missing=dict.fromkeys(missing, 0) if draws else missing,
        examples=[item.id for item, _ in pin.examples] if pin else None,
        audits=progress_of_all(label_store, draws, criterion),
        retired=sum(label_store.is_retired(name, item) for item in held_out),
        retired_before=label_store.retired_before(name),
        warnings=unfinished_warnings(label_store.store),
    )
    status.warnings.extend(_warnings(status, criterion))
    if unknown := len(cast) - annotators.total():
        status.warnings.append(f"{unknown:,} stored labels are not in `labels`, and are ignored.")
    for item, label in pin.examples if pin else ():
        if item.id not in states or states[item.id].label != label:
            status.warnings.append(
                f"The few-shot example {item.id!r} is no longer labelled {label}. "
                "`judgelib labels examples` chooses again."
            )
    return status


def _missing(criterion: Criterion, labels: list[str]) -> dict[str, int]:
    if not criterion.passing:
        return {x: max(FEWEST_OF_A_LABEL - labels.count(x), 0) for x in criterion.applicable}
    sides = list(map(criterion.side_of, labels))
    return {side: max(FEWEST_OF_A_CLASS - sides.count(side), 0) for side in ("pass", "fail")}


def _warnings(status: LabelStatus, criterion: Criterion) -> Iterator[str]:
    drawn = sum(d.labelled - d.waiting - d.retired for d in status.audits if d.purpose == "test")
    total = drawn + sum(sum(counts.values()) for counts in status.counts.values())
    if not total:
        is_drawn = any(draw.labelled < draw.size for draw in status.audits)
        first = "Judge a day with `judgelib run --uncalibrated`, and use `judgelib labels sample`"
        step = "Fill in the drawn sheet" if is_drawn else first
        yield f"No label counts yet. {step}."
    elif total < FEWEST_LABELS:
        yield f"Only {total} items are labelled. Under {FEWEST_LABELS}, intervals are very wide."
    if total and status.audits and not (drawn or any(status.counts["test"].values())):
        yield "No held-out label measures the judge yet. `judgelib labels sample` draws them."
    missing = {kind: count for kind, count in status.missing.items() if count and total}
    how = "from rows read at random. Or let `judgelib labels sample` draw the rows."
    if criterion.passing:
        for side, count in missing.items():
            aim = "aim for 30 to 50 of each"
            yield f"Dev and test need {count} more items that {side}: {aim}, {how}"
    elif missing:
        wanted = ", ".join(f"{count} labelled {label!r}" for label, count in missing.items())
        yield f"Dev and test need more items ({wanted}), {how}"
    if status.ties:
        yield (
            "A tied item is not used until another vote or a ruling settles it. "
            f"Ties: {len(status.ties):,}."
        )
    if status.left_out:
        yield (
            f"{len(status.left_out):,} items are left out: each has a relative in another split, "
            "or belongs to test and was labelled in sight of a verdict."
        )
    for draw in status.audits:
        yield from progress_warnings(draw)


class _Raters:
    """Reads votes with one spelling of each name, and without labels that are no longer in use."""

    def __init__(self, criterion: Criterion) -> None:
        self._choices, self._names = Choices(criterion.labels), dict[str, str]()

    def labels(self, votes: Iterable[Vote]) -> dict[str, str]:
        return {
            self._names.setdefault(annotator_key(vote.annotator), vote.annotator): label
            for vote in votes
            if (label := self._choices.match(vote.label))
        }


def _voted_on(label_store: LabelStore, name: str) -> list[tuple[Votes, str]]:
    every_votes = (label_store.votes(name, audit) for audit in label_store.audits(name))
    return [(votes, id_) for votes in every_votes for id_ in votes.ids()]


def _rulings(label_store: LabelStore, name: str, raters: _Raters) -> Iterator[Ruling]:
    for audit in label_store.audits(name):
        for id_ in sorted(label_store.votes(name, audit).ids()):
            counted = label_store.counted_votes(name, id_, audit)
            for who, label in raters.labels(vote for vote in counted if vote.is_ruling).items():
                yield Ruling(id_, label, who, audit)


def _pair(ratings: list[dict[str, str]], first: str, second: str, criterion: Criterion) -> Pair:
    both = Counter((r[first], r[second]) for r in ratings if first in r and second in r)
    table = square_table(both, list(criterion.scale) or criterion.labels)
    kappa = cohen_kappa(table, quadratic=bool(criterion.ordered))
    return Pair(first, second, both.total(), kappa, landis_koch(kappa))
