"""Values, SQL and traces mean the same in every format, and in any batch."""

import json
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import judgelib
from judgelib.cells.mixed import exact_column
from judgelib.errors import InputError
from judgelib.judge.prompt import Judge
from judgelib.logs.fields import find_column
from judgelib.logs.lookup import LogLookup
from judgelib.logs.opening import one_run
from judgelib.logs.source import fingerprint
from judgelib.logs.traffic import open_logs
from tests.conftest import DAY, day
from tests.logs.lakes import Delta, Iceberg
from tests.logs.test_json import lines, read, refusal, rows, write


def as_json(project, some, name="a"):
    write(project, f"{name}.jsonl", lines(some))


def as_parquet(project, some, name="a"):
    pq.write_table(pa.Table.from_pylist(some), write(project, f"{name}.parquet", ""))


def as_json_in_parquet(project, some):
    as_parquet(project, [row | {"attrs": json.dumps(row["attrs"])} for row in some])


def as_delta(project, some):
    Delta(project.folder / "logs").append(pa.Table.from_pylist(some))


def as_iceberg(project, some):
    Iceberg(project.folder / "logs").append(pa.Table.from_pylist(some))


def each(name, values):
    return [row | {name: value} for row, value in zip(rows(len(values)), values, strict=True)]


def shown(project, server):
    project.run("--uncalibrated", code=4)
    return sorted(request.trace.splitlines()[1] for request in server.requests)


def item(project, id_):
    fields = LogLookup(project.config).fetch([id_])[id_].fields
    return Judge.from_config(project.config, "good").render_item(fields)


def counted(project, on=DAY):
    return judgelib.plan(project.config, on).criteria[0].rows


def derived(project, sql):
    project.set(logs__derive={"x": sql})
    return [row["x"] for row in read(open_logs(project.config), ["x"])]


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(0, 1e6)
    | st.text(max_size=5)
)
VALUES = st.recursive(
    SCALARS, lambda v: st.lists(v) | st.dictionaries(st.text("ab"), v, min_size=1), max_leaves=4
)


@settings(derandomize=True, max_examples=25, deadline=None, suppress_health_check=list(HealthCheck))
@given(values=st.lists(VALUES, min_size=1, max_size=6))
def test_a_value_is_read_as_it_was_written(project, values):
    as_json(project, each("v", values))
    project.set(logs__segments=["v"], logs__derive={"x": "v"})
    for columns in (None, ["v", "x"], ["id", "at", "v", "x"]):
        found = read(open_logs(project.config), columns)
        assert repr([(row["v"], row["x"]) for row in found]) == repr([(v, v) for v in values])


@pytest.mark.parametrize("store", [as_json, as_json_in_parquet])
def test_sql_sees_each_value_in_its_own_type(project, store):
    store(project, each("attrs", [{"v": v} for v in (1, 1.5, None, True, "n/a", 2**70, 1)]))
    texts = ["1", "1.5", None, "true", "n/a", str(2**70), "1"]
    assert derived(project, "CAST(attrs.v AS TEXT)") == texts
    assert repr(derived(project, "attrs.v")[:5]) == repr([1, 1.5, None, True, "n/a"])


def test_a_null_among_fractions_takes_no_type_from_them(project):
    as_json(project, each("v", [None, 1.5]))
    assert repr(derived(project, "COALESCE(v, 0)")) == "[0, 1.5]"
    assert derived(project, "ABS(v)") == [None, 1.5]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("ARRAY_CONTAINS(tags, 'x')", [True, False, False, None]),
        ("ARRAY_LENGTH(tags)", [2, 1, 0, None]),
        ("tags[1]", ["y", "xx", None, None]),
    ],
)
@pytest.mark.parametrize("store", [as_json, as_parquet])
def test_sql_sees_lists(project, store, sql, expected):
    store(project, each("tags", [["y", "x"], ["xx"], [], None]))
    assert derived(project, sql) == expected


def test_text_lists_and_objects_may_share_a_key(project):
    values = ["hi", [{"content": "hi"}], {"q": "no"}, None]
    as_json(project, each("input", values))
    assert derived(project, "input LIKE '%hi%'") == [True, True, False, None]
    assert derived(project, "COALESCE(input, 'none')") == [*values[:3], "none"]


@pytest.mark.parametrize("store", [as_json, as_parquet])
def test_templates_see_lists_and_objects(project, server, store):
    store(project, rows(1, tags=["preflagged"], meta={"b": 1, "a": 2}))
    template = "{{ 'flagged' in tags }} {{ meta | tojson }} {{ meta.keys() | join }}"
    project.set(criteria__good__input=template)
    assert shown(project, server) == [item(project, f"{DAY}-0")] == ['false {"a": 2, "b": 1} ba']


def test_json_that_is_too_deep_stays_text():
    deep = json.loads("[" * 2000 + "]" * 2000)
    column = pickle.loads(pickle.dumps(exact_column([deep, [[1]]])))
    assert column.to_pylist() == ["[" * 2000 + "]" * 2000, [[1]]]


def test_each_row_of_a_map_may_have_a_flat_or_a_nested_key():
    maps = [[("a", '{"b": 1}')], [("a.b", "y")], [("a", '{"b": 2}'), ("a.b", "z")], []]
    array = pa.array(maps, pa.map_(pa.string(), pa.string()))
    alone = [find_column({"m": array[n : n + 1]}, "m.a.b").to_pylist()[0] for n in range(4)]
    assert find_column({"m": array}, "m.a.b").to_pylist() == alone == [1, "y", "z", None]


def test_a_key_of_other_files_is_null_and_one_never_seen_is_refused(project, server):
    as_json(project, rows(1))
    as_json(project, rows(1, day(1), err="x"), "b")
    project.set(logs__where="err IS NULL", criteria__good__input="{{ id }}:{{ err | default('') }}")
    assert shown(project, server) == [item(project, f"{DAY}-0")] == [f"{DAY}-0:"]
    project.set(logs__where="error IS NULL")
    assert "no column 'error'" in refusal(project)


def test_a_key_is_remembered_from_a_folder_that_is_now_ruled_out(project):
    as_json(project, rows(1, day(-5), err="x"), f"dt={day(-5)}/a")
    project.set(logs__where="err IS NULL")
    with one_run():
        open_logs(project.config).fragments()
    as_json(project, rows(3), f"dt={DAY}/a")
    assert counted(project) == 3


def test_a_json_file_without_ids_is_still_refused(project):
    as_json(project, rows(1))
    as_json(project, [{"at": str(DAY), "files": 1}], "manifest")
    assert "manifest.jsonl has no column 'id'" in refusal(project)


@pytest.mark.parametrize("store", [as_json, as_parquet, as_delta, as_iceberg])
def test_where_derive_and_group_work_together(project, server, store):
    steps = [("a", 2, "prod"), ("b", 1, "dev"), ("a", 1, "prod"), ("c", 0.5, "prod")]
    at = f"{DAY}T12:00:00Z"
    store(project, [{"id": i, "at": at, "step": n, "meta": {"env": env}} for i, n, env in steps])
    project.set(
        logs__where="meta.env = 'prod'",
        logs__derive={"twice": "step * 2"},
        logs__group={"order_by": "step"},
        criteria__good__input="{{ id }}{% for row in rows %} {{ row.twice }}{% endfor %}",
    )
    assert shown(project, server) == [item(project, "a"), item(project, "c")] == ["a 2 4", "c 1"]


@pytest.fixture
def dated_by_sql(project):
    project.set(logs__time="on", logs__derive={"on": f"'{DAY}'"})
    return project


@pytest.mark.parametrize("store", [as_json, as_parquet])
def test_no_folder_dates_a_file_when_the_time_is_derived(dated_by_sql, store):
    store(dated_by_sql, rows(2), f"dt={DAY}/a")
    before = fingerprint(open_logs(dated_by_sql.config, [DAY]).fragments(), DAY)
    store(dated_by_sql, rows(3, day(-90)), f"dt={day(-90)}/a")
    assert counted(dated_by_sql) == 5
    assert not open_logs(dated_by_sql.config, [DAY]).is_unchanged(DAY, before)


def test_no_partition_dates_a_file_when_the_time_is_derived(dated_by_sql):
    some = rows(2, dt=str(DAY)) + rows(3, day(-90), dt=str(day(-90)))
    Delta(dated_by_sql.folder / "logs", partition_by=["dt"]).append(pa.Table.from_pylist(some))
    assert counted(dated_by_sql) == 5


def test_damage_touches_every_day_when_the_time_is_derived(dated_by_sql):
    as_parquet(dated_by_sql, rows(2), f"dt={DAY}/a")
    write(dated_by_sql, f"dt={day(90)}/a.parquet", "PAR1 and no more")
    with pytest.raises(InputError, match="Cannot read"):
        counted(dated_by_sql)


def test_a_renamed_key_stops_its_day_and_is_not_judged_as_a_blank(project, server):
    project.set(criteria__good__input="{{ id }}: {{ text }}")
    (project.folder / "logs").mkdir()
    project.rows(3, day=day(-1)).write_ndjson(project.folder / "logs/old.jsonl")
    project.rows(3).rename({"text": "reply"}).write_ndjson(project.folder / "logs/new.jsonl")
    error = project.cli("run", "--date", DAY, "--uncalibrated", code=2).stderr
    assert f"on {DAY}, there is no column 'text'" in error
    assert not server.requests
