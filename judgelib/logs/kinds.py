"""Naming a file that is not what it should be, and saying what to do with it."""

import re
from codecs import BOM_UTF8
from typing import NamedTuple

START_BYTES = 512
_CONVERT = "Convert it to Parquet or JSONL"
_UNPACK = "Unpack it"
_FETCH = "Download or export it again"


class Kind(NamedTuple):
    """A kind of file, as it completes "it is", and what makes logs of it."""

    name: str
    fix: str


PARQUET = Kind("Parquet", "Name it .parquet, and keep it apart from JSON logs")
JSON = Kind("JSON", "Name it .jsonl, and keep it apart from Parquet logs")
GZIP = Kind("gzip", "If it holds JSON, name it .jsonl.gz; else unpack it")
_CSV = Kind("CSV", f"{_CONVERT}, as with polars.scan_csv(...).sink_parquet(...)")
_BY_START = {
    rb"PAR[1E]": PARQUET,
    rb"\x1f\x8b": GZIP,
    rb"Obj\x01": Kind("Avro", _CONVERT),
    rb"ORC[\x00-\x1f]": Kind("ORC", _CONVERT),
    rb"ARROW1|FEA1|\xff{4}..\0\0": Kind("Arrow or Feather", _CONVERT),
    rb"PK\x03\x04.*(\[Content_Types\]|xl/|docProps/|_rels/)": Kind("an Excel workbook", _CONVERT),
    rb"\xd0\xcf\x11\xe0": Kind("an Excel workbook", _CONVERT),
    rb"PK\x03\x04": Kind("a zip archive", _UNPACK),
    rb".{257}ustar": Kind("a tar archive", _UNPACK),
    rb"\x28\xb5\x2f\xfd": Kind("compressed with zstd", _UNPACK),
    rb"BZh\d": Kind("compressed with bzip2", _UNPACK),
    rb"\xfd7zXZ": Kind("compressed with xz", _UNPACK),
    rb"\x04\x22\x4d\x18": Kind("compressed with LZ4", _UNPACK),
    rb"SQLite format 3": Kind("a SQLite database", "Export its table as Parquet or JSONL"),
    rb".{8}DUCK": Kind("a DuckDB database", "Export its table as Parquet or JSONL"),
    rb"\x80[\x04\x05]\x95": Kind("a Python pickle", _CONVERT),
    rb"%PDF-": Kind("a PDF", "Move it away"),
    rb"\xff\xfe|\xfe\xff|[\[{]\0|\0[\[{]": Kind("UTF-16 text", "Save it as UTF-8"),
    rb"version https://git-lfs": Kind("a Git LFS pointer", "Fetch the file with git lfs pull"),
    rb"(?i)\s*<(!doctype html|html|head|body)": Kind("an HTML page, perhaps an error", _FETCH),
    rb"\s*<(\?xml|Error>)": Kind("XML, perhaps a server's error", _FETCH),
    rb'\s*(\{\s*["}]|\[\s*[\[\]{])': JSON,
    rb"([^\0-\x1f{\[,;]{0,80}[,;\t])++[^\0-\x1f,;]{0,80}\r?\n[^\n]*[,;\t]": _CSV,
}


def kind_of(path: str, start: bytes) -> Kind | None:
    """By a file's first bytes or else by its name."""
    start = start.removeprefix(BOM_UTF8)
    if re.search(r"(?i)\.[ct]sv(\.gz)?$", path) and not start.startswith(b"PAR"):
        return _CSV
    return next((k for sign, k in _BY_START.items() if re.match(sign, start, re.DOTALL)), None)
