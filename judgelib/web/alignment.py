"""The routes that run the judge on the dev split, and report on it."""

from typing import Literal

import msgspec
from fastapi import APIRouter, Request, Response

from judgelib.alignment.align import Aligner
from judgelib.alignment.cost import dollars
from judgelib.alignment.report import KINDS
from judgelib.config import Config
from judgelib.labelling.session import LabellingSession
from judgelib.web.access import Body, parse
from judgelib.web.chart import version_chart
from judgelib.web.pages import json_response, page

ITEMS_SHOWN = 20


class RunRequest(msgspec.Struct, forbid_unknown_fields=True):
    """The body of a request to judge the dev split."""

    max_per_schema: int | None = None
    rubrics: dict[str, str] | None = None


def alignment_routes(config: Config, aligner: Aligner, session: LabellingSession) -> APIRouter:
    router = APIRouter(prefix="/admin")

    @router.post("/api/judge-alignment/run")
    def run(body: Body) -> Response:
        asked = parse(body, RunRequest)
        result = aligner.run(rubrics=asked.rubrics, max_per_schema=asked.max_per_schema)
        session.judge_has_run()
        return json_response(result)

    @router.get("/judge-alignment")
    def report(
        request: Request,
        format: Literal["json", "html"] = "json",
        prompt_version: str | None = None,
        baseline: str | None = None,
        everything: bool = False,
    ) -> Response:
        found = aligner.report(prompt_version, baseline=baseline)
        if format == "json":
            return json_response(found)
        limit = None if everything else ITEMS_SHOWN
        return page(
            request,
            "alignment",
            report=found,
            criteria=config.criteria,
            kinds=KINDS,
            limit=limit,
            dollars=dollars,
        )

    @router.get("/judge-alignment/chart.png")
    def chart() -> Response:
        versions = aligner.report().prompt_versions
        points = tuple((v.mean_kappa, v.mean_tpr, v.mean_tnr) for v in versions)
        return Response(version_chart(points), media_type="image/png")

    return router
