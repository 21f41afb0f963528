from datetime import timedelta
from decimal import Decimal

import polars as pl
import pytest

from judgelib.labels.fields import segments_of
from judgelib.labels.records import Item
from judgelib.logs.index import segment_columns
from judgelib.logs.lookup import LogLookup

TIMES = pl.Series(["2026-01-01 00:00:00.0", "2026-06-01 12:30:00.0005"]).str.to_datetime()
COLUMNS = {
    "small": pl.Series([0.2, 0.7], dtype=pl.Float32),
    "inner": pl.Series([{"x": 0.2}, {"x": 0.7}], dtype=pl.Struct({"x": pl.Float32})),
    "price": pl.Series([Decimal("2.00"), Decimal("1.50")], dtype=pl.Decimal(5, 2)),
    "naive": TIMES.dt.cast_time_unit("ns"),
    "zoned": TIMES.dt.replace_time_zone("Europe/Paris"),
    "took": pl.Series([timedelta(-1, 5), timedelta(2, 3, 4)]),
}
DERIVED = {
    "is_low": "small < 0.7",
    "is_cheap": "price <> 1.5",
    "rounded": "ROUND(inner.x, 1)",
    "is_early": "EXTRACT(hour FROM zoned) < 12",
    "is_long": "took > 0",
}


@pytest.mark.parametrize("group", [None, {"order_by": "at"}])
def test_an_item_is_in_the_slices_of_its_row_whatever_their_types(project, group):
    project.write_logs(project.rows(2).with_columns(**COLUMNS))
    project.set(**{"logs__group": group} if group else {})
    lookup = LogLookup(project.config)
    items = [Item(id_, row.fields) for id_, row in lookup.fetch(list(lookup.index["id"])).items()]

    names = ["small", "inner.x", "price", "naive", "zoned", "took", *DERIVED]
    project.set(logs__derive=DERIVED, logs__segments=names)
    logs, index = project.config.logs, LogLookup(project.config).index
    logged = index.select("id", **segment_columns(logs)).rows_by_key("id", named=True, unique=True)
    assert {item.id: segments_of(item, logs) for item in items} == logged
