"""The list of labels, and the page on which one is corrected or settled."""

import re
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from typing import Annotated
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from judgelib.config import Config
from judgelib.errors import InputError
from judgelib.labelling.correcting import Corrections, OutOfDate
from judgelib.labelling.entries import DRAWN_SPLIT, LEFT_OUT, LONGEST_NOTE, VoteKey
from judgelib.labelling.listing import Filters, LabelList, Row, are_read, read_traces
from judgelib.labels.records import SPLITS
from judgelib.labels.shared import SharedLabels
from judgelib.labels.votes import annotator_key
from judgelib.threads import StillWorking
from judgelib.web.access import Body, annotator_of, parse
from judgelib.web.background import Background
from judgelib.web.pages import json_response, page

# A browser takes // and /\ for the start of another site, and drops tabs and line breaks.
_LOCAL_PATH = re.compile(r"/(?![/\\])[^\x00-\x1f]*")


class Correction(msgspec.Struct, forbid_unknown_fields=True):
    """The body of a request to change one's vote. A null label takes it back."""

    criterion: str
    id: str
    label: str | None
    state: str
    audit: str = ""
    note: Annotated[str, msgspec.Meta(max_length=LONGEST_NOTE)] = ""
    is_ruling: bool = False


def label_list_routes(config: Config, labels: SharedLabels) -> APIRouter:
    router, background = APIRouter(prefix="/labels"), Background()
    listing, corrections = LabelList(config, labels), Corrections(config, labels)
    zone = ZoneInfo(config.logs.timezone)

    def read_ahead(rows: list[Row], patience: float) -> None:
        if not are_read(rows):
            doing = "Reading the labelled traces"
            background.answer(len(rows), lambda: read_traces(rows), doing=doing, patience=patience)

    with suppress(StillWorking):  # so that the first search need not wait
        read_ahead(listing.rows(), patience=0)

    def when(at: int) -> str:
        return f"{datetime.fromtimestamp(at // 10**6, zone):%Y-%m-%d %H:%M %Z}"

    @router.get("")
    def show_list(
        request: Request,
        filters: Annotated[Filters, Depends()],
        number: Annotated[int, Query(alias="page", ge=1)] = 1,
    ) -> Response:
        rows, reader = listing.rows(), annotator_of(request)
        if filters.q:
            read_ahead(rows, patience=2)
        found = listing.page(rows, filters, number, reader)
        chosen = {name: value for name, value in asdict(filters).items() if value}

        def path(number: int) -> str:
            query = chosen | ({"page": number} if number > 1 else {})
            return f"/labels?{urlencode(query)}".removesuffix("?")

        names = {vote.annotator for row in rows for vote in row.entry.votes}
        others = {annotator_key(name): name for name in sorted(names)}
        others.pop(annotator_key(reader), None)
        return page(
            request,
            "label_list",
            found=found,
            filters=filters,
            is_filtered=bool(chosen),
            path=path,
            when=when,
            criteria=config.criteria,
            labels=dict.fromkeys(x for own in config.criteria.values() for x in own.labels),
            splits=[*SPLITS, DRAWN_SPLIT, LEFT_OUT],
            reader=reader,
            others=others.values(),
        )

    @router.get("/item")
    def show_item(
        request: Request, criterion: str, id: str, audit: str = "", back: str = "/labels"
    ) -> Response:
        if not _LOCAL_PATH.fullmatch(back):
            raise InputError("`back` must be a path on this server, such as /labels.")
        review = corrections.review(annotator_of(request), VoteKey(criterion, id, audit))
        settings = config.criteria[criterion]
        return page(
            request,
            "label_item",
            longest_note=LONGEST_NOTE,
            review=review,
            criterion=settings,
            back=back,
            when=when,
        )

    @router.post("/item")
    def correct(request: Request, body: Body) -> Response:
        given = parse(body, Correction)
        try:
            saved = corrections.correct(
                annotator_of(request),
                VoteKey(given.criterion, given.id, given.audit),
                given.label,
                note=given.note,
                is_ruling=given.is_ruling,
                state=given.state,
            )
        except OutOfDate as error:
            raise HTTPException(409, str(error)) from None
        return json_response({"saved": saved})

    return router
