"""Logs that are JSON files, which have no schema but the keys that their rows have had."""

from collections.abc import Collection, Set
from dataclasses import replace
from datetime import date
from functools import cache, partial
from typing import Any

from judgelib.config.logs import Logs
from judgelib.logs.fields import outer_names
from judgelib.logs.file_logs import FileLogs
from judgelib.logs.json.files import json_fragments, outline_key
from judgelib.logs.listing import Listing
from judgelib.logs.source import Fragment
from judgelib.store.day_counts import Source
from judgelib.store.outlines import Outlines


class JsonLogs(FileLogs):
    """A LogSource. A key that any file is known to have is a column of all, if only of nulls."""

    def __init__(
        self,
        listing: Listing,
        logs: Logs,
        days: Collection[date],
        preferred: Set[Source],
        outlines: Outlines,
    ) -> None:
        super().__init__(listing, logs, days, preferred, partial(json_fragments, outlines, logs))
        self._outlines = outlines
        outlines.listed = list(map(outline_key, listing.of_any_day))

    def fragments(self) -> list[Fragment]:
        fragments, logs = super().fragments(), self._logs
        # A file with no id or no time is still refused, as one that is not of these logs.
        own_only = {logs.id, logs.time, *outer_names(logs.id), *outer_names(logs.time)}
        known = sorted(self._outlines.columns() - own_only - logs.derive.keys())
        with_known = cache(lambda columns: tuple(dict.fromkeys([*columns, *known])))
        files: set[Any] = {fragment.file for fragment in fragments}
        widened = {file: replace(file, columns=with_known(file.columns)) for file in files}
        return [
            replace(f, file=widened[f.file], columns=with_known(f.columns), own_columns=f.columns)
            for f in fragments
        ]
