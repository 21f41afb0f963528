"""`why`: the slices and the themes that explain a day's change."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date

from judgelib import gate
from judgelib.config import Config
from judgelib.dates import Period, as_day
from judgelib.errors import InputError
from judgelib.questions.causes import Cause, Causes
from judgelib.questions.column_values import ColumnValue
from judgelib.questions.query import Query, criteria_asked
from judgelib.questions.search import Search
from judgelib.questions.slices import Slicing
from judgelib.questions.themes import Theme, themes_on
from judgelib.questions.unanswered import answer_each

Day = date  # within Why, `date` is a field


@dataclass(frozen=True)
class Why:
    """What explains one criterion's change on a day, against the week before."""

    criterion: str
    date: Day
    status: str
    is_corrected: bool = False  # else every rate and change is the judge's raw one
    labels: list[str] = field(default_factory=list)  # a rate is the share of these
    is_mean: bool = False  # or else, for a scale with no `passing`, it is the mean grade
    change: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    causes: list[Cause] = field(default_factory=list)  # the strongest first
    themes: list[Theme] = field(default_factory=list)  # those that grew first
    baseline: list[Day] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)  # that were searched
    notes: list[str] = field(default_factory=list)

    @property
    def needs_attention(self) -> bool:
        return not self.is_corrected or self.status in gate.ADVICE


def why(config: Config, day: date | str, *, criterion: str | None = None) -> list[Why]:
    """Search the logs' columns and the judge's reasoning for what changed, with no calls.

    A criterion that has no answer gets a status and a note. If none has any, that is an InputError.
    """
    asked = as_day(day)

    def answer(name: str) -> Why:
        query = Query(config, name, Slicing())
        return replace(without_themes(query, asked), themes=themes_on(query, asked).found)

    return answer_each(
        criteria_asked(config, criterion),
        answer,
        lambda name, status, notes: Why(name, asked, status, notes=notes),
    )


def without_themes(query: Query, day: date) -> Why:
    config, name = query.config, query.name
    [counted] = query.days(Period.of(day))
    search = Search(query, counted)
    causes = Causes(search)
    ranked = [_with_exact_sql(search, cause) for cause in causes.ranked()]
    labels = [] if search.mean else config.criteria[name].upper_side
    return Why(
        *(name, day, causes.status, causes.is_corrected, labels, bool(search.mean)),
        *(causes.change.estimate, causes.change.ci_low, causes.change.ci_high),
        causes=ranked,
        baseline=[earlier.day for earlier in search.baseline],
        columns=search.columns,
        notes=[*_notes(search, causes, ranked), *search.notes],
    )


def _with_exact_sql(search: Search, cause: Cause) -> Cause:
    """A filter keeps a trace if it is true of any row, and not only of the first with a value."""
    if not (search.whole.config.logs.group and cause.where) or cause.in_row:
        return cause
    with suppress(InputError):
        query = search.slicing_by([[cause.column]], cause.where)
        kept = (query.slicing.values_of(c[:2]) for c in query.sliced(search.counted).counts)
        if all(values[cause.column] == cause.value for values in kept if values):
            return cause
    return replace(cause, where=None)


def _notes(search: Search, causes: Causes, ranked: Sequence[Cause]) -> Iterator[str]:
    if not search.columns:
        yield "There is no column with few values to search."
    elif not ranked and not causes.judged_unevenly:
        has_changed = (causes.change.ci_low or 0) * (causes.change.ci_high or 0) > 0
        more = " The change may lie in another, be the same everywhere, or be ordinary."
        yield f"No slice of the searched columns stands out from the rest.{more * has_changed}"
    if gone := [name for name in search.columns if _has_gone(search, name)]:
        yield f"No longer logged on this day, so they can show no cause: {', '.join(gone)}."
    if unjudged := search.most_unjudged():
        yield f"{unjudged[1]:.0%} of the rows with no verdict are in {unjudged[0]}."
    if not ranked and (newcomers := search.newcomers()):
        yield f"New on this day, in nearly all of the traffic: {_names(newcomers)}."
    if causes.judged_unevenly:
        yield (
            f"The share of {_names(causes.judged_unevenly)} moved, and with it the raw rate. The "
            "labels put that down to the judge, which treats those rows differently."
        )
    shifts = (c for c in ranked if c.kind == "mix" and (c.ci_low or 0) * (c.ci_high or 0) <= 0)
    if unsure := [cause for cause in shifts if causes.is_corrected]:
        yield f"The labels cannot yet tell whether {_names(unsure)} differs, or only the judge."
    if not causes.is_corrected:
        yield f"These figures are raw, since the day has no corrected change ({causes.status})."
    if advice := gate.ADVICE.get(causes.status):
        yield advice
    if len(search.days) < len(search.baseline):
        yield f"Slices are compared with {', '.join(str(day.day) for day in search.days)} alone."


def _has_gone(search: Search, column: str) -> bool:
    return not search.values(column, [search.counted]) and bool(search.values(column, search.days))


def _names(slices: Sequence[ColumnValue]) -> str:
    return ", ".join(map(str, slices))
