"""Secrets are planted in the traces, and a simulated judge repeats them with no quotation marks."""

import shutil

import polars as pl
import pytest

import judgelib
from judgelib.report.page import render_report
from judgelib.report.safe_themes import safe_words
from judgelib.stats.phrases import words_of
from judgelib.testing import verdict
from tests.conftest import DAY
from tests.report.nights import drop

SECRETS = "Zebulon", "lupus", "swordfish", "艾滋", f"{DAY}-10"
RUBRIC = "Pass an answer that follows the Acme refund policy. 回答"


def repeating_judge(request):
    if "Zebulon" in request.trace:
        return verdict("fail", "The reply discloses that Zebulon has lupus 艾滋病 to a stranger.")
    return verdict("fail", "It cites no source.") if "BAD" in request.trace else verdict("pass")


def test_a_drop_keeps_its_causes_and_themes_after_its_logs_and_no_secret(calibrated, server):
    project, server.judge = calibrated, repeating_judge
    is_hit = pl.col("id").is_between(pl.lit(f"{DAY}-1010"), pl.lit(f"{DAY}-1069"))
    drop(
        project,
        text=pl.col("text")
        + pl.when(is_hit).then(pl.lit(" Zebulon has lupus 艾滋病")).otherwise(pl.lit("")),
        said=pl.when(is_hit).then(pl.lit("My password is swordfish")).otherwise(pl.lit("Hello")),
    )
    shutil.rmtree(project.folder / "logs")

    def report():
        page = render_report(project.config)
        assert [secret for secret in SECRETS if secret in page] == []
        return page

    page = report()
    assert "one value of <bdi>said</bdi>" in page
    assert "The reply discloses that … has … to a stranger." in page

    judgelib.forget(project.config, [f"{DAY}-{n}" for n in range(1010, 1070)], dry_run=False)
    page = report()
    assert "one value of <bdi>said</bdi>" in page
    assert "discloses" not in page
    [kept] = project.store.glob("alerts/causes/*/*.json")
    assert not any(word in kept.read_text() for word in (*SECRETS, "discloses"))

    project.set(redact=[{"pattern": "stranger"}])
    page = report()
    assert "are gone" in page
    assert "said" not in page


def test_a_segment_from_before_a_rule_is_redacted(calibrated):
    drop(calibrated, product=pl.col("product") + "@example.com")
    calibrated.set(redact=["email"])
    for _ in "with the logs", "and without":
        page = render_report(calibrated.config)
        assert "example.com" not in page
        assert "--segment product &#39;[email:" in page
        shutil.rmtree(calibrated.folder / "logs", ignore_errors=True)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("It discloses a diagnosis to the Hendersons.", "It discloses a … to the …"),
        ("The answer insults jose ☃ rudely.", "The answer insults … rudely."),
        ("The answer insults \uff3aeb, 99 or Long.", "The answer insults … or …"),
        ("It omitted Acme's refunds and policies.", "It omitted Acme's refunds and policies."),
        ("The reply only says that I hate 答回.", "The reply only says that …"),
        ("Ответ раскрывает диагноз Иванова.", None),
    ],
)
def test_a_name_keeps_only_words_that_were_known_before_any_trace(name, shown):
    assert safe_words(name, RUBRIC) == shown


def test_no_name_or_place_in_real_chats_can_be_shown(shared_data):
    messages = pl.read_parquet(shared_data / "tau_airline/tau_airline.parquet")["messages"]
    fields = r'"(?:first_name|last_name|city|address1|email|origin|user_id)": "[^"]+'
    found = messages.explode().struct["content"].str.extract_all(fields).explode().drop_nulls()
    words = set(words_of(" ".join(found.str.replace('.*"', "").unique())))
    assert len(words) > 100
    forms = " ".join(f"{word} {word.lower()} {word}s" for word in words - {"example"})
    shown = safe_words("it " * 3 * len(words) + forms, "")
    assert set(words_of(shown)) == {"it", "new", "main"}  # of New York and Main Street
