"""With `redact` on, a planted address is in no request, stored byte, sheet or page."""

import json

import polars as pl
import pytest

import judgelib
from judgelib.judge.prompt import Judge
from judgelib.labels.fields import segment_of, segments_of
from judgelib.labels.items import item_day
from judgelib.labels.records import Item
from judgelib.labels.redacting import Redaction
from judgelib.labels.store import LabelStore
from judgelib.redaction.redactor import redactor_for
from judgelib.store.bucket import Bucket
from tests.conftest import DAY, fill_in
from tests.web.site import Labeller, serving

PLANTED = "planted"


def planted(project, count):
    address = pl.format(PLANTED + "{}@example.com", pl.int_range(count))
    return project.rows(count).with_columns(
        text=pl.format("{} Write to {}", "text", address), user=pl.struct(email=address)
    )


def write_sheet(project, rows, **columns):
    label = (
        pl.when(pl.col("text").str.contains("BAD")).then(pl.lit("fail")).otherwise(pl.lit("pass"))
    )
    path = project.folder / "labels.csv"
    rows.select("id", "text", label=label, note=pl.col("user").struct[0]).with_columns(
        **columns
    ).write_csv(path)
    return path


def leaks(project):
    def content(path, data):
        is_parquet = path.suffix == ".parquet"
        return str(pl.read_parquet(data).rows()) if is_parquet else data.decode()

    return [p for p, data in project.stored_files().items() if PLANTED in content(p, data)]


def labels(project):
    return LabelStore(Bucket(project.config.store), project.config)


def first_page(project, queue):
    with serving(project.config) as url, Labeller(url, "a", queue, "good") as labeller:
        assert labeller.look()
    return labeller.page


def test_no_way_into_the_store_keeps_an_address(project, server):
    project.set(redact="email", criteria__good__few_shot={})
    rows = project.write_logs(planted(project, 200))
    judgelib.import_labels(project.config, write_sheet(project, rows[20:60]))
    judgelib.align(project.config)
    project.run("--uncalibrated", code=4)
    for purpose in "test", "dev":
        sheet = project.folder / f"{purpose}.csv"
        judgelib.sample_audit(project.config, DAY, sheet, size=10, purpose=purpose)
        assert PLANTED not in sheet.read_text()
        fill_in(sheet)
        assert judgelib.import_labels(project.config, sheet).added == 10
    with serving(project.config) as url, Labeller(url, "a", criterion="good") as labeller:
        labeller.do("save", id=labeller.look(), label="pass", note=f"ask {PLANTED}@example.com")

    assert "[email]" in labeller.page
    assert PLANTED not in labeller.page
    assert server.requests
    assert not [request for request in server.requests if PLANTED.encode() in request.body]
    assert not leaks(project)


def test_a_file_with_raw_text_is_dated_by_the_logs_and_imports_twice_as_once(project):
    project.set(redact="email")
    sheet = write_sheet(project, project.write_logs(planted(project, 10)))
    assert judgelib.import_labels(project.config, sheet).added == 10
    assert {item.day for item in labels(project).items.values()} == {DAY}
    before = project.stored_files()
    assert judgelib.import_labels(project.config, sheet).unchanged == 10
    assert project.stored_files() == before


@pytest.mark.parametrize("ids", [pl.col("note"), pl.lit("shared")], ids=["addresses", "one id"])
def test_labels_from_before_are_shown_exported_and_met_redacted(project, ids):
    sheet = write_sheet(project, planted(project, 10), id=ids)
    judgelib.import_labels(project.config, sheet)
    project.set(redact="email")
    exported = project.folder / "out.csv"
    judgelib.export_labels(project.config, exported)
    page = first_page(project, "second")

    assert "[email]" in page
    assert PLANTED not in exported.read_text() + page
    for path in sheet, exported:
        assert judgelib.import_labels(project.config, path).unchanged == 10


def test_a_new_item_joins_the_split_of_a_relative_from_before(project):
    project.set(logs__cluster="user.email")
    rows = planted(project, 12).with_columns(user=pl.struct(email=pl.lit("planted@example.com")))
    project.write_logs(rows)
    judgelib.import_labels(project.config, write_sheet(project, rows[:1]), split="train")
    project.set(redact="email")
    with serving(project.config) as url, Labeller(url, "a", criterion="good") as labeller:
        for id_ in rows["id"][1:]:
            labeller.do("save", id=id_, label="pass")
    assert [placed.split for placed in labels(project).assignments("good").values()] == [
        "train"
    ] * 12


@pytest.mark.parametrize("as_json", [False, True])
def test_a_stored_item_has_the_names_of_the_index_and_the_text_of_its_row(project, as_json):
    project.set(
        redact=["email", "card"],
        logs__segments=["user.email", "card"],
        criteria__good__input="{{ id }} {{ text }} {{ user }} {{ card }}",
    )
    user = {"email": "planted@example.com"}
    row = {"id": "planted1@example.com", "text": "Hello", "card": 4111111111111111}
    row["user"] = json.dumps(user) if as_json else user
    redaction, judge = Redaction(project.config), Judge.from_config(project.config, "good")
    item, name = redaction.item(Item(row["id"], row)), redactor_for(judge.redact).name

    assert PLANTED not in repr(item)
    assert redaction.item(item) == item
    assert item.id == item.fields["id"] == name(row["id"])
    assert segment_of(item, "user.email") == name(user["email"])
    assert segment_of(item, "card") == name(str(row["card"]))
    text = judge.render(pl.DataFrame([row]).to_arrow()).texts[0].as_py()
    assert judge.render_item(item.fields) == text == '[email] Hello {"email": "[email]"} [card]'


def test_the_page_hides_what_only_matches_as_it_is_written_out(project):
    project.set(redact={"pattern": '"pin": "[a-z]+"'})
    call = {"function": {"name": "open", "arguments": {"pin": PLANTED}}}
    chat = [{"role": "assistant", "tool_calls": [call]}]
    project.write_logs(project.rows(1).with_columns(text=pl.Series([chat])))
    page = first_page(project, "new")
    assert "[redacted]" in page
    assert PLANTED not in page


def test_a_segment_that_is_derived_from_an_address_survives(project):
    domain = {"domain": "split_part(sender, '@', 2)"}
    project.set(redact="email", logs__derive=domain, logs__segments="domain")
    item = Redaction(project.config).item(Item("a", {"sender": "planted@example.com"}))
    assert segments_of(item, project.config.logs) == {"domain": "example.com"}


def test_a_pattern_that_matches_a_date_leaves_the_day(project):
    project.set(redact={"pattern": r"\d{4}"})
    item = Redaction(project.config).item(Item("a", {"at": f"{DAY} 12:00", "text": "1234"}))
    assert (item_day(project.config, item), item.fields["text"]) == (DAY, "[redacted]")


def test_a_stored_judge_does_not_spell_its_pattern_and_still_verifies(project):
    project.set(redact={"pattern": PLANTED})
    project.calibrate()
    project.write_logs(planted(project, 20))
    project.run()
    assert not leaks(project)
    project.cli("explain", "--date", DAY)


def test_a_column_is_redacted_by_its_name_in_a_row_as_in_an_item(project):
    project.set(redact="secret", criteria__good__input="{{ password }}")
    row, judge = {"password": PLANTED}, Judge.from_config(project.config, "good")
    assert Redaction(project.config).fields(row) == {"password": "[secret]"}
    assert judge.render(pl.DataFrame([row]).to_arrow()).texts.to_pylist() == ["[secret]"]


def test_plan_shows_the_redacted_prompt_and_counts_by_rule(project):
    project.set(redact=["email", "card"], criteria__kind={"rubric": "Kind?", "input": "{{ text }}"})
    project.write_logs(planted(project, 70))
    shown = project.cli("plan", "--date", DAY).stdout
    assert shown.count("Write to [email]") == shown.count("card 0, email 70") == 2
    assert PLANTED not in shown
