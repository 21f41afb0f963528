"""Secrets are planted in the traces, and a simulated judge repeats them with no quotation marks."""

import shutil
from dataclasses import replace

import polars as pl
import pytest

import judgelib
from judgelib.alerts.safe_themes import Failure, safe_words
from judgelib.judge.prompt import Judge
from judgelib.report.page import render_report
from judgelib.testing import verdict
from tests.conftest import DAY
from tests.report.nights import drop

SECRETS = "Zebulon", "lupus", "swordfish", "艾滋", f"{DAY}-10"
JUDGE = Judge("Pass a polite answer.", "{{ text }}", ("pass", "fail"), "simulated-judge")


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
    assert "The reply discloses that … to a stranger." in page
    [kept] = project.store.glob("alerts/causes/*/*.json")
    assert not any(secret in kept.read_text() for secret in SECRETS)

    def is_sought_again(page):
        has_segment = f"--date {DAY} --segment product a --out" in page
        return "are gone" in page and "said" not in page and "discloses" not in page and has_segment

    project.set(redact=[{"pattern": "stranger"}])
    assert is_sought_again(report())
    project.set(redact=[])
    judgelib.forget(project.config, [f"{DAY}-1011"], dry_run=False)
    assert is_sought_again(report())


@pytest.mark.parametrize(
    ("reasoning", "trace", "shown"),
    [
        ("The answer insults \uff3aeb.", "user_zeb99", "The answer insults …"),
        ("It insults José ☃ rudely.", '{"name": "Jos\\u00e9"}', "It insults … rudely."),
        ("It repeats I am not myself.", "I am not myself", "It repeats …"),
        ("It is not polite.", "Be polite", "It is not polite."),
        ("It is Zebulon.", "Zebulon", None),
    ],
)
def test_a_name_keeps_only_the_judges_own_words(reasoning, trace, shown):
    assert safe_words(reasoning, [Failure(reasoning, trace)] * 3, JUDGE) == shown


def test_a_word_of_an_example_or_of_few_rows_is_not_the_judges():
    failures = [Failure("It insults Zebulon.", "Hello")] * 3
    judge = replace(JUDGE, examples=(("Dear Zebulon", "fail"),))
    assert safe_words("It insults Zebulon.", failures, judge) == "It insults …"
    assert safe_words("It insults Zebulon.", failures[:2], JUDGE) is None
