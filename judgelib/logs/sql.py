"""One SQL expression over the columns of a row, as polars reads it."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from itertools import islice, product

import polars as pl

from judgelib.errors import InputError, cause_of, suggest
from judgelib.logs.fields import may_have

_STRING = r"'(?:[^']|'')*+'"
_PART = r'"(?:[^"]|"")*+"|[^\W\d]\w*+'
_STEP = rf"\.(?:{_PART})|\s*->>?\s*{_STRING}|\[{_STRING}\]"
_TOKEN = re.compile(
    rf"{_STRING}|--[^\n]*|/\*(?s:.*?)\*/|\d[\w.]*"
    rf"|(?P<name>(?:{_PART})(?:{_STEP})*)(?P<call>\s*\()?|(?P<bracket>[()])"
)
# Rows are read in batches, and a day may be read again years later.
_NOT_OF_THE_ROW = re.compile(
    r"(?i)select|(current_|local)(date|time|timestamp)\(?|(over|unnest|rand(om)?|now|today"
    r"|row_number|\w*rank|ntile|cume_dist|lag|lead|(first|last|nth)_value)\("
)
_QUOTED_VALUES = re.compile(r"(?: for \d+ out of \d+ values)?: \[.*")
_JSON_PATH = re.compile(r"#>>?\s*'\{([^'}]*)\}'")
_ROW = "(row)"
_TYPES = pl.Null(), pl.String(), pl.Float64(), pl.Boolean(), pl.Datetime(), pl.List(pl.String)
_MOST_ATTEMPTS = 256


class Expression:
    """SQL in which `a.b`, `a['b']` and `a->>'b'` all mean the column that the logs call `a.b`."""

    def __init__(self, key: str, sql: str) -> None:
        self._key, self._depth = key, 0
        self._words: list[str] = []  # its columns, and any keywords
        self._sql = _TOKEN.sub(self._rewrite, sql)
        paths = (re.sub(r"\s*,\s*", ".", path) for path in _JSON_PATH.findall(sql))
        self.names = [*self._words, *paths]
        if self._depth:
            raise InputError(f"{key}: a bracket is not closed.")

    def columns(self, available: Collection[str]) -> list[str]:
        """Those of the available columns that it reads."""
        return [word for word in dict.fromkeys(self._words) if may_have(available, word)]

    def evaluate(
        self, columns: Mapping[str, pl.Series], rows: int, available: Collection[str]
    ) -> pl.Series:
        frame = pl.DataFrame({_ROW: pl.repeat(None, rows, eager=True), **columns})
        # With a column beside it, an aggregate is an error, and a constant fills every row.
        query = f'SELECT "{_ROW}", ({self._sql}\n) AS "(value)" FROM self'
        # A column that a file lacks has no type, and most functions refuse plain nulls.
        blank = [name for name, column in columns.items() if column.dtype == pl.Null]
        alike = [(kind,) * len(blank) for kind in _TYPES]
        mixed = islice(product(_TYPES, repeat=len(blank)), _MOST_ATTEMPTS)
        errors = []
        for types in dict.fromkeys([*alike, *mixed]):
            try:
                return frame.cast(dict(zip(blank, types, strict=True))).sql(query).to_series(1)
            except pl.exceptions.PolarsError as error:
                errors.append(error)
        raise InputError(f"{self._key}: {_explain(errors[0], available)}")

    def _rewrite(self, token: re.Match[str]) -> str:
        self._depth += token[0].endswith("(") if token["call"] or token["bracket"] else 0
        self._depth -= token["bracket"] == ")"
        if self._depth < 0:
            raise InputError(f"{self._key}: a bracket is closed that was not opened.")
        if not token["name"]:
            return token[0]
        if _NOT_OF_THE_ROW.fullmatch("".join(token[0].split())):
            raise InputError(
                f"{self._key}: {token['name']} is not allowed, since the expression must depend "
                "on one row and on nothing else."
            )
        if token["call"]:
            return token[0]
        parts = re.findall(f"{_STRING}|{_PART}", token["name"])
        self._words.append(name := ".".join(map(_unquoted, parts)))
        return token[0] if len(parts) == 1 else '"{}"'.format(name.replace('"', '""'))


@lru_cache(maxsize=256)
def compile_sql(key: str, sql: str) -> Expression:
    """`key` is where the expression was written, for errors."""
    return Expression(key, sql)


def sources_of(derive: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Each derived column with each name that it reads, also by way of an earlier one."""
    read: dict[str, list[str]] = {}
    for name, sql in derive.items():
        words = compile_sql(f"logs.derive.{name}", sql).names
        read[name] = list(dict.fromkeys(n for word in words for n in (word, *read.get(word, ()))))
    return tuple((name, source) for name, sources in read.items() for source in sources)


def _unquoted(part: str) -> str:
    mark = part[0]
    return part[1:-1].replace(mark * 2, mark) if mark in "'\"" else part


def _explain(error: Exception, available: Collection[str]) -> str:
    cause = _QUOTED_VALUES.sub("", cause_of(error))  # they may be a trace's
    if name := re.match(r'unable to find column "(.*?)";', str(error)):
        return (
            f"the logs have no column {name[1]!r}. {suggest(name[1], available)} "
            "Text goes in single quotes, and an odd column name in double ones."
        )
    if "GROUP BY" in cause:
        return "an aggregate is not allowed, since the expression must depend on one row."
    if isinstance(error, pl.exceptions.SQLInterfaceError | pl.exceptions.SQLSyntaxError):
        return f"{re.sub(r' at Line.*', '', cause)}. Write one SQL expression, as in env = 'prod'."
    cause = re.sub(r"_+POLARS_\w+", "a value", cause)
    if "atetime" in cause:
        return f"{cause}. Compare a time with plain text, as in at >= '2027-01-31 09:30:00'."
    return f"{cause}. Convert a column with TRY_CAST(x AS DOUBLE), or CAST(x AS TEXT)."
