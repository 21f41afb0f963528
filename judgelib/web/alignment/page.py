"""The alignment report, for programs and as a page."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException, Query, Request, Response
from markupsafe import Markup

from judgelib.alignment.cost import dollars
from judgelib.alignment.report_service import Reports
from judgelib.alignment.report_types import KINDS, AlignmentReport, VersionSummary
from judgelib.config import Config
from judgelib.errors import InputError, JudgelibError
from judgelib.labelling.drawing.sightings import Sightings
from judgelib.labelling.entries import VoteKey, record_viewings
from judgelib.labelling.layout.trace import lay_out
from judgelib.labels.items import ItemView, text_key
from judgelib.labels.records import Item, Sighting
from judgelib.labels.shared import SharedLabels
from judgelib.report.line_chart import Line, Slot, line_chart
from judgelib.stats.counts import MINIMUM, TARGET
from judgelib.web.access import annotator_of
from judgelib.web.pages import json_response, page

PATH = "/admin/judge-alignment"
ITEMS_SHOWN = 10
_SMALL_TABLE = 5  # labels


@dataclass(frozen=True)
class AlignmentView:
    """What a page shows. One of its lists may be turned to later items."""

    prompt_version: str | None = None
    baseline: str | None = None
    group: str | None = None  # that list, as CRITERION:KIND
    start: int = 0

    def window(self, name: str, kind: str, count: int) -> slice:
        """A list that has shrunk shows its last page."""
        last = max(count - 1, 0) // ITEMS_SHOWN * ITEMS_SHOWN
        start = min(self.start, last) if self.group == f"{name}:{kind}" else 0
        return slice(start, start + ITEMS_SHOWN)

    def link(self, anchor: str = "", **changes: object) -> str:
        query = {key: value for key, value in (vars(self) | changes).items() if value}
        return f"{PATH}?{urlencode({'format': 'html'} | query)}{anchor and f'#{anchor}'}"


def alignment_routes(config: Config, labels: SharedLabels) -> APIRouter:
    router, reports = APIRouter(prefix=PATH), Reports(config, labels)
    views = {name: ItemView(config, name) for name in config.criteria}
    sightings = Sightings(config, labels)
    has_rates = any(criterion.passing for criterion in config.criteria.values())
    reports.report(window=AlignmentView().window)  # so that the first visitor need not wait

    def note_shown(viewer: str, found: AlignmentReport) -> None:
        """Their later votes on these texts are then not taken for blind or independent ones."""
        shown = [(name, each) for name, items in found.lists() for each in items]
        new: dict[str, list[Item]] = {}
        with labels.open(refresh=False) as store:
            record_viewings(store, viewer, {VoteKey(name, e.instance_id) for name, e in shown})
            for name, each in shown:
                item = store.items[each.instance_id]
                if store.seen.is_new(viewer, Sighting(item.id, item.day, (text_key(each.text),))):
                    new.setdefault(name, []).append(item)
        for name, items in new.items():  # only these, since each is rendered again
            sightings.record(viewer, items, name)

    @router.get("")
    def report(
        request: Request,
        format: Literal["json", "html"] = "json",
        prompt_version: str | None = None,
        baseline: str | None = None,
        group: str | None = None,
        start: Annotated[int, Query(ge=0)] = 0,
    ) -> Response:
        if format == "json":
            note_shown(annotator_of(request), found := reports.report(prompt_version, baseline))
            return json_response(found)
        window = AlignmentView(group=group, start=start).window
        found, unrecorded = reports.report(prompt_version, baseline, window), None
        try:
            note_shown(annotator_of(request), found)
        except JudgelibError as error:
            unrecorded = str(error)
            for _, items in found.lists():
                items.clear()
        compared = found.comparison.baseline if found.comparison else None
        return page(
            request,
            "alignment",
            report=found,
            unrecorded=unrecorded,
            view=AlignmentView(found.prompt_version, compared, group, start),
            top=AlignmentView(),
            config=config,
            kinds=KINDS,
            has_rates=has_rates,
            chart=_chart(found.prompt_versions, has_rates=has_rates),
            dollars=dollars,
            labels_in_use=_labels_in_use,
        )

    @router.get("/trace")
    def trace(request: Request, criterion: str, id: str) -> Response:
        """Part of the page, which fetches it when it is unfolded."""
        config.criterion(criterion)
        with labels.open() as store:
            item = store.items.get(id)
        if item is None:
            raise HTTPException(404, "That item is no longer in the store.")
        view, parts = views[criterion], None
        with suppress(InputError):  # the template no longer fits, so the fields are shown
            parts = lay_out(view, item)
        return page(request, "alignment_trace", parts=parts, text=view.text_to_read(item))

    return router


def _labels_in_use(confusion: dict[str, dict[str, int]]) -> list[str]:
    """A long scale's table would otherwise be mostly zeros."""
    return [
        label
        for label, row in confusion.items()
        if len(confusion) <= _SMALL_TABLE or any(row[k] or confusion[k][label] for k in row)
    ]


def _chart(versions: Sequence[VersionSummary], *, has_rates: bool) -> Markup | None:
    if len(versions) < 2:
        return None
    lines = [Line("Kappa", [v.mean_kappa for v in versions])]
    if has_rates:
        lines.append(Line("TPR", [v.mean_tpr for v in versions], "c1"))
        lines.append(Line("TNR", [v.mean_tnr for v in versions], "c2"))
    return line_chart(
        "Each version's figures, as in the table",
        [Slot(str(number), f"Version {number}") for number in range(1, len(versions) + 1)],
        lines,
        label="{:.2f}".format,
        levels={"target": TARGET, "minimum": MINIMUM} if has_rates else None,
        covers=[0.6, 1],
    )
