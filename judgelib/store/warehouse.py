"""Table definitions for the published figures, each generated from its one schema."""

from typing import NamedTuple

from judgelib.errors import InputError, suggest
from judgelib.store import periods
from judgelib.store.metrics import CLASS_COLUMNS, COLUMNS, Column

# Each is a folder of the store, and `judge_<name>` in a warehouse.
TABLES = {"metrics": COLUMNS, "classes": CLASS_COLUMNS, "periods": periods.COLUMNS}
_ARROW_TYPES = ("date32[day]", "string", "timestamp[us, tz=UTC]", "int64", "double")


class _Dialect(NamedTuple):
    types: tuple[str, str, str, str, str]  # in the order of _ARROW_TYPES
    quote: str
    create: str = "CREATE TABLE"
    ending: str = ""
    prefix: str = ""


_ATHENA_ENDING = """
PARTITIONED BY (`dt` string)
STORED AS PARQUET
LOCATION 's3://BUCKET/STORE/{table}/'
TBLPROPERTIES (
  'projection.enabled' = 'true',
  'projection.dt.type' = 'date',
  'projection.dt.format' = 'yyyy-MM-dd',
  'projection.dt.range' = '2020-01-01,NOW+1DAYS'
)"""
DIALECTS = {
    # BigQuery has no current data set, as the others have a current schema.
    "bigquery": _Dialect(
        ("DATE", "STRING", "TIMESTAMP", "INT64", "FLOAT64"), "`", prefix="DATASET."
    ),
    # Quoted lower-case names would have to be quoted in every Snowflake query.
    "snowflake": _Dialect(("DATE", "VARCHAR", "TIMESTAMP_LTZ(6)", "BIGINT", "DOUBLE"), ""),
    "athena": _Dialect(
        ("date", "string", "timestamp", "bigint", "double"),
        "`",
        "CREATE EXTERNAL TABLE",
        _ATHENA_ENDING,
    ),
    "duckdb": _Dialect(("DATE", "VARCHAR", "TIMESTAMPTZ", "BIGINT", "DOUBLE"), '"'),
}


def columns_of(table: str) -> list[Column]:
    if table not in TABLES:
        raise InputError(f"There is no table {table!r}. {suggest(table, TABLES)}")
    return TABLES[table]


def table_definition(dialect: str, table: str = "metrics") -> str:
    """The statement that creates a table of published figures, unless it exists."""
    if dialect not in DIALECTS:
        raise InputError(f"There is no dialect {dialect!r}. {suggest(dialect, DIALECTS)}")
    types, quote, create, ending, prefix = DIALECTS[dialect]
    names = dict(zip(_ARROW_TYPES, types, strict=True))
    columns = ",\n".join(
        f"  {quote}{name}{quote} {names[str(kind)]}" for name, kind, _ in columns_of(table)
    )
    ending = ending.format(table=table)
    return f"{create} IF NOT EXISTS {prefix}judge_{table} (\n{columns}\n){ending};"
