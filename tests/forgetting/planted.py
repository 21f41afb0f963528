"""A simulated judge that quotes all it is shown, and a search of every byte of a store."""

import io
import re

import polars as pl

import judgelib
from judgelib.testing import verdict
from tests.conftest import DAY

PHRASE = "zebra-quartz"
ROW = f"{DAY}-7"


def quoting_verdict(request):
    said = " / ".join(m["content"] for m in request.json["messages"])
    quotes = " | ".join(re.findall(r"<trace>\n(.*?)\n</trace>", said, re.DOTALL))
    return verdict("fail" if "BAD" in request.trace else "pass", f"It says: {quotes}")


def plant(project, count=30, places=(7,), **options):
    """Generated rows, of which some have the same text, with the phrase."""
    rows = project.rows(count, **options)
    for place in places:
        rows[place, "text"] = f"fine, and the password is {PHRASE}"
    return rows


def holders(files, phrase=PHRASE):
    """The top folders that hold a phrase, of files by their path."""

    def unpacked(content):
        is_table = content.startswith(b"PAR1") and content.endswith(b"PAR1")
        return repr(pl.read_parquet(io.BytesIO(content)).rows()).encode() if is_table else content

    found = (path for path, content in files.items() if phrase.encode() in unpacked(content))
    return {path.partition("/")[0] for path in found}


def stored(project):
    return {str(p.relative_to(project.store)): data for p, data in project.stored_files().items()}


def leaks(project, phrase=PHRASE):
    return holders(stored(project), phrase)


def forget(project, *ids):
    return judgelib.forget(project.config, ids or [ROW], dry_run=False)


def cached(project):
    return pl.read_parquet(list(project.store.glob("cache/*/dt=*/*")), hive_partitioning=False)
