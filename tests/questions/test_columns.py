import json
from datetime import UTC, datetime

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from judgelib.judge.template import compile_template
from judgelib.logs.source import numbered
from judgelib.logs.traffic import open_logs
from judgelib.questions import columns
from tests.conftest import DAY

ROWS = range(6)


def found(project, template="{{ text }}"):
    config = project.config
    fragments = numbered(open_logs(config, [DAY]).fragments())
    return set(columns.Candidates(config, [compile_template(template)], [fragments]).names())


def write(project, name="part.parquet", **values):
    rows = project.rows(len(ROWS)).drop("product").to_arrow()
    for column, own in values.items():
        rows = rows.append_column(column, own if isinstance(own, pa.Array) else pa.array(own))
    (path := project.folder / "logs" / name).parent.mkdir(parents=True)
    pq.write_table(rows, path)


def test_every_kind_of_column_with_few_values_is_found(project):
    project.set(logs__derive={"is_late": "retries > 1"})
    write(
        project,
        f"dt={DAY}/zone=eu/part.parquet",
        retries=list(ROWS),
        cached=[n < 2 for n in ROWS],
        client=[{"os": "ios", "tags": ["a"]} for _ in ROWS],
        attributes=pa.array([{"app.plan": "pro"} for _ in ROWS], pa.map_(pa.string(), pa.string())),
        extra=[json.dumps({"model": {"name": "m"}}) for _ in ROWS],
        ended=[datetime(2027, 1, 1, tzinfo=UTC) for _ in ROWS],
        essay=["word " * 20 for _ in ROWS],
    )
    assert found(project) == {
        *("zone", "retries", "cached", "is_late"),
        *("client.os", "attributes.app.plan", "extra.model.name"),
    }


@pytest.mark.parametrize(
    ("template", "safe"),
    [
        ("{{ turn.reply }}", {"turn.lang", "is_long", "size"}),
        ("{{ start }}", {"turn.lang", "is_long", "size"}),
        ("{{ turn }}", {"is_long", "size"}),
        ("{{ turn.get('reply') }}", {"is_long", "size"}),
    ],
)
def test_what_a_template_reads_is_never_searched(project, template, safe):
    derive = {
        "start": "LEFT(turn.reply, 3)",
        "is_long": "LENGTH(turn.reply) > 3",
        "size": "CASE WHEN is_long THEN 'long' ELSE 'short' END",
    }
    project.set(logs__derive=derive)
    write(project, turn=[{"reply": "Yes.", "lang": "en"} for _ in ROWS])
    assert found(project, f"{{{{ text }}}}{template}") == safe


@pytest.mark.parametrize(
    ("template", "safe"),
    [
        ("{{ rows | transcript }}", {"said", "meta.plan"}),
        ("{% for r in rows %}{{ r.said }}{% endfor %}", {"meta.plan", "speaker"}),
        ("{{ rows }}", set()),
    ],
)
def test_nor_is_what_it_reads_in_the_rows_of_a_trace(project, template, safe):
    project.set(logs__group={"order_by": "at"})
    meta = [{"plan": "pro", "input.value": "Hi."} for _ in ROWS]
    write(project, said=["Hi." for _ in ROWS], speaker=["user" for _ in ROWS], meta=meta)
    assert found(project, template) == safe


def test_a_key_that_redact_would_hide_is_no_column(project):
    project.set(redact=["email"])
    write(project, votes=[json.dumps({"ann@example.com": 1, "total": 1}) for _ in ROWS])
    assert found(project) == {"votes.total"}


def test_a_column_that_only_begins_small_is_dropped(project):
    late = pl.when(pl.int_range(pl.len()) > 9000)
    rows = project.rows(10_000).with_columns(
        session=late.then("id"), note=late.then(pl.lit("x" * 99))
    )
    project.write_logs(rows)
    assert found(project) == {"product"}
