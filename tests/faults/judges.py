"""Simulated judges that misbehave, and what tests read back. Nothing here reaches into judgelib."""

import json
from dataclasses import replace

from judgelib.testing import Response, completion, verdict
from tests.conftest import day, marked_verdict


def label_of(request):
    return "fail" if "BAD" in request.trace else "pass"


def named(model):
    return lambda request: verdict(label_of(request), model=model)


def garbage(_request):
    return completion("Hard to say.")


def lenient(_request):
    return verdict("pass")


def where(mark, misbehave, otherwise=marked_verdict):
    """`misbehave` is a judge or a reply, for the traces that hold `mark`."""
    return lambda request: _answer(misbehave if mark in request.trace else otherwise, request)


def during(server, first, last, misbehave):
    """Misbehave from one call of the server's count to another."""
    server.judge = lambda r: _answer(
        misbehave if first <= server.calls <= last else marked_verdict, r
    )


def edited(response, **fields):
    """A reply with other top-level fields or, under `choice`, other fields in its choice."""
    body, choice = json.loads(response.body), fields.pop("choice", {})
    body["choices"][0] |= choice
    return Response(json.dumps(body | fields).encode())


def write_day(project, offset, count, name=None, **options):
    rows = project.rows(count, day=day(offset), **options)
    return project.write_logs(rows, name or f"{day(offset)}.parquet")


def backfill(project, first, last, *options, code=0):
    days = "--from", day(first), "--to", day(last)
    return json.loads(project.cli("backfill", *days, "--yes", "--json", *options, code=code).stdout)


def nightly(project, offset=0, code=0):
    return json.loads(project.cli("nightly", "--date", day(offset), "--json", code=code).stdout)


def actions(record):
    return {d["date"]: d["action"] for d in record["days"] if d["action"] != "no_logs"}


def _answer(judge, request):
    return (
        replace(judge, headers=dict(judge.headers))
        if isinstance(judge, Response)
        else judge(request)
    )
