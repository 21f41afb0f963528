import json
import re
from datetime import timedelta
from pathlib import Path

import duckdb
import polars as pl
import pytest
from click.testing import CliRunner

import judgelib
from judgelib.cli import main
from judgelib.store.day_counts import VERDICT_SCHEMA
from judgelib.store.metrics import CLASS_COLUMNS, COLUMNS
from judgelib.store.warehouse import DIALECTS, table_definition
from tests.conftest import DAY

PAGE = (Path(__file__).parents[2] / "docs" / "warehouse.md").read_text()


def documented_sql(project, marker):
    [sql] = [block for block in re.findall(r"```sql\n(.*?)```", PAGE, re.S) if marker in block]
    return sql.replace("STORE", str(project.store)).replace("LOGS", str(project.folder / "logs"))


@pytest.fixture
def published(calibrated):
    calibrated.set(logs__segments=["product"])
    calibrated.write_logs(pl.concat(calibrated.rows(50, day=DAY - timedelta(n)) for n in (0, 1)))
    calibrated.run("--catch-up", 1)
    return calibrated


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_command_prints_every_column_and_the_page_names_it(dialect):
    printed = CliRunner().invoke(main, ["schema", "--dialect", dialect]).stdout
    assert printed.startswith("CREATE")
    assert re.findall(r"^  \W?(\w+)\W? [A-Za-z]", printed, re.M) == [c[0] for c in COLUMNS]
    assert f"`judgelib schema --dialect {dialect}`" in PAGE


@pytest.mark.parametrize("columns", [COLUMNS, CLASS_COLUMNS])
def test_the_page_has_every_column(columns):
    table = "".join(f"| `{name}` | {kind} | {meaning} |\n" for name, kind, meaning in columns)
    assert f"|---|\n{table}\n" in PAGE
    verdicts = PAGE.partition("## Row-level verdicts")[2].partition("\n## ")[0]
    assert all(f"`{name}`" in verdicts for name in VERDICT_SCHEMA.names)


def test_the_page_has_every_folder(published):
    assert all(f"`{folder.name}/`" in PAGE for folder in published.store.iterdir())


def test_loading_twice_and_after_a_rerun_leaves_exactly_the_current_figures(published):
    database = duckdb.connect()

    def load():
        database.execute(table_definition("duckdb"))
        database.execute(documented_sql(published, "INSERT INTO"))
        copy = published.folder / "loaded.parquet"
        database.execute(f"COPY judge_metrics TO '{copy}'")
        return pl.read_parquet(copy).sort("date", "dimension", "segment")

    first = load()
    assert first.equals(judgelib.read_metrics(published.config))
    assert load().equals(first)
    published.write_logs(published.rows(5, start=50), "late.parquet")
    published.run("--catch-up", 1)
    manifest = json.loads(max(published.store.glob("runs/*.json")).read_text())
    assert load().equals(judgelib.read_metrics(published.config))
    assert load().height == sum(day["metrics_rows"] for day in manifest["days"])


def test_the_documented_join_gives_the_published_raw_rates(published):
    joined = dict(duckdb.sql(documented_sql(published, "JOIN")).fetchall())
    segments = judgelib.read_metrics(published.config).filter(dimension="product")
    rates = segments.group_by("segment").agg(pl.sum("n_passed") / pl.sum("n_judged"))
    assert joined == pytest.approx(dict(rates.iter_rows()))
