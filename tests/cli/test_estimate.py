import json

import polars as pl
import pytest
from click.testing import CliRunner

from judgelib.cli import main

COUNTS = "--passed 400 --judged 500 --tp 46 --fn 4 --tn 44 --fp 6"


def estimate(options, code=0):
    result = CliRunner().invoke(main, ["estimate", *options.split()], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = "1;Pass\n" * 46 + "1;FAIL\n" * 4 + "0;fail\n" * 44 + "0.0; pass\n" * 6
    (tmp_path / "test.csv").write_text(f"My labels\n\nHuman;Judge\n{cells}")
    verdicts = "a,true\n" * 400 + "b,0E+00\n" * 100
    (tmp_path / "verdicts.csv").write_text(f"id,verdict\n{verdicts}```\n")
    return "--test test.csv --verdicts verdicts.csv"


def test_counts_and_files_give_the_reference_figures(files):
    result = json.loads(estimate(f"{COUNTS} --json").stdout)
    figures = result["estimate"], result["ci_low"], result["ci_high"]
    assert figures == pytest.approx((0.85, 0.772, 0.981), abs=0.005)
    assert json.loads(estimate(f"{files} --json").stdout) == result


def test_a_blank_verdict_is_unjudged_and_an_unknown_one_is_named(files, tmp_path):
    with (tmp_path / "verdicts.csv").open("a") as file:
        file.write("c,\n")
        file.flush()
        assert "allows for 1 unjudged" in estimate(files).stdout
        file.write("d,maybe\n")
    assert "row 504: 'maybe'" in estimate(files, 2).stderr


@pytest.mark.parametrize("ids", [[1, None, None, 4], ["a", " ", None, "d"]])
def test_in_parquet_an_empty_row_is_no_row_but_a_blank_verdict_is_unjudged(files, ids):
    options = files.replace("verdicts.csv", "verdicts.parquet")
    rows = pl.DataFrame({"id": ids, "passed": [True, None, False, None]})
    pl.concat([rows] * 100).write_parquet("verdicts.parquet")
    same = f"{COUNTS} --passed 100 --judged 200 --unjudged 100"
    read, counted = (json.loads(estimate(f"{given} --json").stdout) for given in (options, same))
    assert read == counted
    rows.with_columns(passed=pl.Series(["pass", None, "fail", "hm"])).write_parquet(
        "verdicts.parquet"
    )
    assert "row 4: 'hm'" in estimate(options, 2).stderr


@pytest.mark.parametrize(
    ("options", "code", "named"),
    [
        (f"{COUNTS} --passed 501", 2, "cannot exceed"),
        (f"{COUNTS} --tn 0 --fp 0", 2, "Error"),
        (f"{COUNTS} --confidence 95", 2, "confidence"),
        (f"{COUNTS} --tp 4 --fn 46", 4, "uninformative"),
        ("--passed 1", 2, "Missing: --judged"),
    ],
)
def test_impossible_counts_never_give_a_number(options, code, named):
    assert named in estimate(options, code).output
