"""Exports of Potato and Label Studio, reshaped into a sheet with one row for each annotation."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from judgelib.errors import InputError
from judgelib.gold.grid import Sheet, from_records, header_key
from judgelib.gold.sheets import read_sheet

_POTATO_STATE = "instance_id_to_label_to_value"
_NOT_CHOSEN = ("", "false", "0", "0.0", "none")
_Records = Iterator[tuple[int, dict[str, Any]]]


def read_export(
    path: Path, wanted_headers: Collection[str], criteria: Collection[str], id_column: str
) -> Sheet:
    """Read a label file, or Potato's output folder. A plain table is returned as it is."""
    sheet = _read_potato_folder(path) if path.is_dir() else read_sheet(path, wanted_headers)
    try:
        if _POTATO_STATE in sheet.headers:
            return _answers_sheet(path, _potato_states(sheet), criteria)
        if {"data", "annotations"} <= set(sheet.headers):
            return _answers_sheet(path, _label_studio(sheet, id_column), criteria)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"{path} looks like a Potato or Label Studio export, but is not laid out as one. "
            "Export it again, as JSON or CSV."
        ) from None
    if sheet.find("instance_id") and sheet.find("user_id") and not sheet.find("annotator"):
        return from_records(path, _potato_table(sheet, criteria))
    return sheet


def _read_potato_folder(folder: Path) -> Sheet:
    files = sorted(folder.glob("*/user_state.json")) or sorted(folder.glob("user_state.json"))
    if not files:
        raise InputError(
            f"{folder} is a folder with no <user>/user_state.json from Potato. Name a label file."
        )
    states = (row.cells for file in files for row in read_sheet(file, ()).rows)
    return from_records(folder, enumerate(states, 1))


def _answers_sheet(path: Path, records: _Records, criteria: Collection[str]) -> Sheet:
    """Make a column of each question. A lone one is the label, whatever the tool called it."""
    rows = list(records)
    questions = {question for _, record in rows for question in record["answers"]}
    known = set(map(header_key, criteria))
    is_lone = len(questions) == 1 and not known & set(map(header_key, questions))
    for _, record in rows:
        for question, chosen in record.pop("answers").items():
            record["label" if is_lone else question] = " + ".join(map(str, chosen))
    if not questions:
        raise InputError(f"{path} holds no single-choice annotations.")
    return from_records(path, rows)


def _potato_states(sheet: Sheet) -> _Records:
    number = 0
    for row in sheet.rows:
        for instance, pairs in row.cells[_POTATO_STATE].items():
            answers: dict[str, list[Any]] = {}
            for key, value in pairs:
                if (label := _potato_label(key["name"], value)) is not None:
                    answers.setdefault(key["schema"], []).append(label)
            number += 1
            record = {"instance_id": instance, "annotator": row.cells["user_id"]}
            yield number, record | {"answers": answers}


def _potato_label(name: str, value: Any) -> Any:
    if name == "select-one":
        return value
    if name in ("free_response", "text_box"):
        return None
    # A chosen radio button may hold its own name, and that may be "0" or "false".
    is_chosen = str(value) == str(name) or str(value).strip().lower() not in _NOT_CHOSEN
    return name if is_chosen else None


def _potato_table(sheet: Sheet, criteria: Collection[str]) -> _Records:
    """Potato's CSV has a `schema.label` column for each label; its Parquet, one for each schema."""
    user, instance = sheet.find("user_id"), sheet.find("instance_id")
    dotted = {h: found for h in sheet.headers if (found := re.fullmatch(r"([^.]+)\.(.+)", h))}
    others = [header for header in sheet.headers if header not in (user, instance, *dotted)]
    schemas = {found[1] for found in dotted.values()}
    named = {s for s in schemas if header_key(s) in map(header_key, criteria)}
    has_label = named or sheet.find("label", *criteria)
    lone = None if has_label or len(schemas or others) != 1 else next(iter(schemas or others))
    for number, cells in sheet.rows:
        record: dict[str, Any] = {}
        for header, value in cells.items():
            found = dotted.get(header)
            if found and found[1] in (*named, lone):
                chosen = [record.get(found[1]), _potato_label(found[2], value)]
                record[found[1]] = " + ".join(
                    str(label) for label in chosen if label not in (None, "")
                )
            else:
                record["annotator" if header == user else header] = value
        if lone:
            record["label"] = record.pop(lone)
        yield number, record


def _label_studio(sheet: Sheet, id_column: str) -> _Records:
    for number, task in sheet.rows:
        # The task's own id is Label Studio's, and may by chance be that of another row in the logs.
        data = task["data"]
        has_id = {header_key(id_column), "id"} & set(map(header_key, data))
        fields = data if has_id else {id_column: f"label-studio-{task['id']}"} | data
        for annotation in task["annotations"] or []:
            if annotation.get("was_cancelled"):
                continue
            who = annotation.get("completed_by")
            answers = {}
            for result in annotation["result"]:
                value = result.get("value") or {}
                if chosen := value.get("choices") or ("rating" in value and [value["rating"]]):
                    answers[result["from_name"]] = chosen
            annotator = (who.get("email") or who.get("id")) if isinstance(who, dict) else who
            yield number, fields | {"annotator": annotator, "answers": answers}
