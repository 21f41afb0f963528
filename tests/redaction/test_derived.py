"""A derived column is redacted as the columns and fields that it was made from would be."""

import json

import polars as pl
import pytest

from judgelib.judge.prompt import Judge, enclose
from judgelib.labels.store import LabelStore
from judgelib.store.bucket import Bucket
from tests.conftest import fill_in

PHONE, KEY = "4155552671", "a8F3k29xQ7Lma8F3k29xQ7Lm"
DERIVE = {"contact": "attrs->>'phone'", "cred": "attrs->>'api_key'", "shout": "upper(cred)"}
GROUP = {"order_by": "at"}
OF_ROWS = "{% for row in rows %}{{ row.contact }} {{ row.shout }}{% endfor %}"


@pytest.fixture
def derived(project):
    project.set(redact=["phone", "secret"], logs__derive=DERIVE, logs__segments=["contact"])
    attrs = json.dumps({"phone": PHONE, "api_key": KEY})
    project.write_logs(project.rows(10).with_columns(attrs=pl.lit(attrs)))
    return project


@pytest.mark.parametrize(
    ("group", "shown"),
    [(None, "{{ contact }} {{ shout }}"), (GROUP, "{{ contact }} {{ shout }}"), (GROUP, OF_ROWS)],
)
def test_a_run_sends_and_counts_no_copy(derived, server, group, shown):
    derived.set(logs__group=group, criteria__good__input=shown)
    derived.run("--uncalibrated", code=4)
    assert [request.trace for request in server.requests] == [enclose("[phone] [secret]")]
    assert PHONE not in str(derived.verdicts().rows())


@pytest.mark.parametrize("group", [None, GROUP])
def test_a_stored_item_holds_no_copy_and_reads_as_its_row(derived, server, group):
    derived.set(logs__group=group, criteria__good__input="{{ text }} {{ contact }} {{ shout }}")
    derived.run("--uncalibrated", code=4)
    derived.cli("labels sample", "--size", 3, "--out", sheet := derived.folder / "sheet.csv")
    fill_in(sheet)
    derived.cli("labels import", sheet)
    stored = b"".join(derived.stored_files().values()).upper()
    assert PHONE.encode() not in stored
    assert KEY.upper().encode() not in stored
    [draw] = LabelStore(Bucket(derived.config.store), derived.config).draws.values()
    text = Judge.from_config(derived.config, "good").render_item(draw.rows[0].item.fields)
    assert enclose(text) in [request.trace for request in server.requests]
