"""A few rows of some logs, for which there is no config yet."""

import pyarrow as pa

from judgelib.config.logs import Logs
from judgelib.errors import InputError
from judgelib.logs.listing import list_logs
from judgelib.logs.survey import survey

SPECIMEN_ROWS = 200


def specimen(path: str) -> pa.Table:
    """Rows spread over the last file that has any, which most likely has today's schema."""
    for file in reversed(list_logs(path).files):
        if groups := survey([file], Logs(path=path, id="?", time="?")).fragments:
            table = next(
                file.read(groups[-1:] if groups[-1].rows >= SPECIMEN_ROWS else groups, None)
            )
            return table.take(list(range(0, table.num_rows, -(-table.num_rows // SPECIMEN_ROWS))))
    raise InputError(f"The Parquet files at {path} have no rows.")
