"""Which columns of a label file mean what, and the labels in its rows."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from judgelib.choices import NOT_APPLICABLE_SPELLINGS, Choices, spelling
from judgelib.config import Config
from judgelib.errors import InputError, suggest
from judgelib.labels.files.cells import answers_in, cell_text, holds_labels, is_placeholder, several
from judgelib.labels.files.grid import Row, as_cell, header_key
from judgelib.labels.files.tool_exports import (
    LABEL_STUDIO_COLUMNS,
    Export,
    is_label_studio_table,
    read_export,
)
from judgelib.labels.files.uneven_rows import check_uneven_rows
from judgelib.labels.files.writing import (
    AUDIT_COLUMN,
    ITEM_COLUMN,
    TRACE_COLUMN,
    VOTE_COLUMNS,
    ExportedItem,
    unguard,
)
from judgelib.labels.records import SPLITS
from judgelib.labels.times import read_days, time_cell

UNNAMED = "unnamed"
MAX_LABEL_ROWS = 200_000
_ANNOTATOR = ("annotator", "annotator_id", "rater", "labeller", "labeler")
_LABEL = ("human_label", "label")
_NOTE = ("note", "notes")
_OUR_COLUMNS = {"id", TRACE_COLUMN, "criterion", "label", "annotator", "note", "split"}
_SPLIT_NAMES = {split: split for split in SPLITS} | {
    "training": "train",
    **dict.fromkeys(("development", "val", "valid", "validation"), "dev"),
    "testing": "test",
}
_ONE_ANNOTATOR = re.compile(
    r"(annotator|rater|labell?er|reviewer)[\s_-]*\w.*|(human|label|expert|coder)[\s_-]*\d+", re.I
)
# Columns such as rater_id, annotator_confidence and rater_llm hold no person's votes.
_NO_ANNOTATOR = re.compile(
    r"(annotator|rater|labell?er|reviewer)(.*[\s_-])?"
    r"(id|confidence|certainty|count|agreement|judge|llm|model|gpt.*)([\s_-].*)?",
    re.I,
)
_YES, _NO = ("yes", "true", "1"), ("", "no", "false", "0")
_PROBLEMS_SHOWN = 10


class Problems:
    """What is wrong with a file, gathered so that one attempt shows it all."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._found: dict[tuple[int, str], None] = {}

    def add(self, row: int, problem: str) -> None:
        self._found[row, problem] = None

    def check(self) -> None:
        if not self._found:
            return
        lines = [f"  row {row}: {problem}" for row, problem in sorted(self._found)]
        if len(lines) > _PROBLEMS_SHOWN:
            lines[_PROBLEMS_SHOWN:] = [f"  and {len(lines) - _PROBLEMS_SHOWN:,} more"]
        raise InputError("\n".join([f"Nothing was imported from {self._path}:", *lines]))


@dataclass(frozen=True)
class Layout:
    """What the user says of a file's columns, where their names do not say it."""

    criterion: str | None = None
    id_column: str | None = None
    label_column: str | None = None
    annotator_columns: Sequence[str] = ()
    annotator: str | None = None
    keeps_blanks: bool = False  # whether a row with no label is a row too


class Answer(NamedTuple):
    """One annotator's label for one criterion."""

    criterion: str
    annotator: str
    label: str
    is_ruling: bool | None = None  # None where the file has no column for rulings
    saw_others: bool = False
    first_label: str | None = None  # given before they saw the others'


@dataclass
class LabelRow:
    """A row of a label file that holds a label or, where blanks are kept, could have."""

    number: int
    id: str
    answers: list[Answer]
    criteria: list[str]  # that it is about
    fields: dict[str, Any]
    split: str | None
    note: str | None  # None where the file has no column for notes
    audit: str
    exported: ExportedItem | None
    day: date | None = None


@dataclass
class LabelFile:
    """All that was read from a label file."""

    rows: list[LabelRow]
    blank_rows: int
    warnings: list[str]


class _Source(NamedTuple):
    """A column of labels. Where these are None, each row says."""

    header: str
    criterion: str | None
    annotator: str | None = None


def read_label_file(
    path: Path, config: Config, layout: Layout, item_columns: Collection[str]
) -> LabelFile:
    """The labelled rows, with `item_columns` spelt as given whatever the header's case."""
    id_names = [layout.id_column] if layout.id_column else [config.logs.id, "instance_id", "id"]
    wanted = [*id_names, *_LABEL, *config.criteria, *_ANNOTATOR, "split", *item_columns]
    named = list(filter(None, [layout.label_column, *layout.annotator_columns]))
    export = read_export(path, wanted + named, [*config.criteria, *named], id_names, item_columns)
    sheet = export.sheet
    if not sheet.numbers:
        raise InputError(f"{path} holds no annotations by a person.")
    if len(sheet.numbers) > MAX_LABEL_ROWS:
        raise InputError(f"{path} has over {MAX_LABEL_ROWS:,} rows. Split it.")
    reader = _Reader(export, config, layout, id_names, item_columns)
    items = export.items or [row.cells for row in sheet.rows]
    rows = list(filter(None, map(reader.read, sheet.rows, items, strict=False)))
    reader.problems.check()
    if reader.placeholders:
        reader.warnings.append(f"{reader.placeholders:,} cells such as n/a were taken as no label.")
    reader.warnings += [
        f"{count:,} cells that say {value!r} were read as the label {label!r}."
        for (value, label), count in reader.respelt.items()
    ]
    if not (labelled := sum(bool(row.answers) for row in rows)):
        raise InputError(f"{path} holds no labels: {reader.sources[0].header!r} is blank.")
    cells = [
        time_cell(row.exported.fields if row.exported else row.fields, config.logs) for row in rows
    ]
    for row, day in zip(rows, read_days(cells, config.logs), strict=True):
        row.day = (row.exported.day if row.exported else None) or day
    return LabelFile(rows, len(sheet.rows) - labelled, reader.warnings)


def sole_criterion(config: Config, name: str | None) -> str:
    """The criterion that was named, or else the only one."""
    if name is None and len(config.criteria) > 1:
        raise InputError(
            f"Which criterion are these labels for? Add --criterion with one of "
            f"{', '.join(config.criteria)}."
        )
    name = name or next(iter(config.criteria))
    config.criterion(name)
    return name


class _Reader:
    def __init__(
        self,
        export: Export,
        config: Config,
        layout: Layout,
        id_names: Sequence[str],
        item_columns: Collection[str],
    ) -> None:
        sheet = export.sheet
        self.problems = Problems(sheet.path)
        self.warnings: list[str] = []
        self.placeholders = 0
        self.respelt = Counter[tuple[str, str]]()  # R and Python also write a blank as NA or None
        self._sheet, self._config, self._layout = sheet, config, layout
        self._choices = {n: Choices(c.labels, c.not_applicable) for n, c in config.criteria.items()}
        self._any_label = Choices(x for c in config.criteria.values() for x in c.labels)
        self._criteria = {header_key(name): name for name in config.criteria}
        self._annotator, self._split = sheet.find(*_ANNOTATOR), sheet.find("split")
        self._audit, self._item = sheet.find(AUDIT_COLUMN), sheet.find(ITEM_COLUMN)
        self._ruling, self._saw_others, self._first_label = map(sheet.find, VOTE_COLUMNS)
        self._is_ours = bool(self._audit or self._item)
        # In our sheets, a column means what we wrote there, whatever else has its name.
        own_id = ["id"] if self._is_ours and not layout.id_column else []
        self._id = self._require([*own_id, *id_names], "--id-column")
        item_keys = set() if self._is_ours else set(map(header_key, item_columns))
        self._item_keys = item_keys if export.items is None else set()
        self._note, self._criterion = self._spare(*_NOTE), self._spare("criterion")
        self.sources = self._find_sources()
        self._check_sources()
        if export.items is None:
            taken = {self._annotator, self._split, self._note, self._criterion}
            taken |= {self._ruling, self._saw_others, self._first_label}
            taken |= {source.header for source in self.sources}
            taken |= {self._spare(name) for name in (*_LABEL, *config.criteria)}
            headers = [header for header in sheet.headers if header not in taken]
        else:  # a template that shows the whole row must not show a label in the task's data
            roles = *_LABEL, *config.criteria, *_ANNOTATOR, *_NOTE, "split", "criterion"
            unwanted = set(map(header_key, roles)) - item_keys
            names = dict.fromkeys(name for item in export.items for name in item)
            headers = [name for name in names if header_key(name) not in unwanted]
        if self._is_ours:
            ours = set(map(header_key, (TRACE_COLUMN, AUDIT_COLUMN, ITEM_COLUMN, self._id)))
            headers = [header for header in headers if header_key(header) not in ours]
        self._fields = _field_names(headers, item_columns)

    def read(self, row: Row, item: dict[str, Any]) -> LabelRow | None:
        answers = [answer for source in self.sources if (answer := self._answer(row, source))]
        if not answers and not self._layout.keeps_blanks:
            return None
        fields = {name: as_cell(item.get(header)) for header, name in self._fields.items()}
        exported = self._exported(row)
        id_ = exported.id if exported else self._text(row, self._id)
        if not (answers or id_ or any(value is not None for value in fields.values())):
            return None
        if not id_:
            what = "a label" if answers else "a row of the sample"
            self.problems.add(row.number, f"there is {what}, but {self._id!r} is blank.")
        elif isinstance(row.cells[self._id], dict | list):
            self.problems.add(row.number, f"{self._id!r} holds several values, not an id.")
        split = self._text(row, self._split)
        if split and spelling(split) not in _SPLIT_NAMES:
            self.problems.add(row.number, f"{split[:40]!r} is no split. Use train, dev or test.")
        return LabelRow(
            number=row.number,
            id=id_,
            answers=answers,
            criteria=self._criteria_of(row, answers),
            fields=fields,
            split=_SPLIT_NAMES.get(spelling(split)),
            note=self._text(row, self._note) if self._note else None,
            audit=self._text(row, self._audit),
            exported=exported,
        )

    def _criteria_of(self, row: Row, answers: list[Answer]) -> list[str]:
        if not self._layout.keeps_blanks:
            return list(dict.fromkeys(answer.criterion for answer in answers))
        # A row that names no criterion was left blank for all of them.
        named = self._criteria.get(header_key(self._text(row, self._criterion)))
        names = [source.criterion or named for source in self.sources]
        wanted = [self._layout.criterion] if self._layout.criterion else self._config.criteria
        return [name for name in wanted if name in names or None in names]

    def _text(self, row: Row, header: str | None) -> str:
        text = cell_text(row.cells[header]) if header else ""
        return unguard(text) if self._is_ours else text

    def _exported(self, row: Row) -> ExportedItem | None:
        text = self._text(row, self._item)
        try:
            return msgspec.json.decode(text, type=ExportedItem) if text else None
        except ValueError, RecursionError:
            self.problems.add(row.number, f"{ITEM_COLUMN} was cut or changed. Clear that cell.")
            return None

    def _answer(self, row: Row, source: _Source) -> Answer | None:
        cell = row.cells[source.header]
        if isinstance(cell, str):
            cell = self._text(row, source.header)
        values = answers_in(cell, self._any_label)
        if not values:
            return None
        written = source.criterion or self._text(row, self._criterion)
        name = source.criterion or self._criteria.get(header_key(written))
        if name is None:
            hint = suggest(written, self._config.criteria)
            self.problems.add(row.number, f"{written[:40]!r} is no criterion. {hint}")
            return None
        if self._layout.criterion not in (None, name):
            return None
        if len(values) > 1:
            self.problems.add(row.number, several(values))
            return None
        label = self._choices[name].match(value := values[0])
        if label is None:
            may_be_meant = self._config.criteria[name].not_applicable
            if is_placeholder(value) and not (
                may_be_meant and spelling(value) in NOT_APPLICABLE_SPELLINGS
            ):
                self.placeholders += 1
            else:
                labels = ", ".join(self._choices[name].labels)
                self.problems.add(row.number, f"{value[:40]!r} is no label of {name} ({labels}).")
            return None
        if spelling(value) != spelling(label):
            self.respelt[value, label] += 1
        who = source.annotator or self._text(row, self._annotator) or self._layout.annotator
        first = self._text(row, self._first_label)
        if first and not self._choices[name].match(first):
            self.problems.add(row.number, f"its first label, {first[:40]!r}, is none of {name}.")
        return Answer(
            name,
            " ".join((who or UNNAMED).split()),
            label,
            is_ruling=self._says_yes(row, self._ruling) if self._ruling else None,
            saw_others=self._says_yes(row, self._saw_others),
            first_label=self._choices[name].match(first) if first else None,
        )

    def _says_yes(self, row: Row, header: str | None) -> bool:
        said = spelling(self._text(row, header))
        if said not in _YES + _NO:
            self.problems.add(row.number, f"{header} is {said[:40]!r}. Write yes, or clear it.")
        return said in _YES

    def _spare(self, *names: str) -> str | None:
        """The header with one of these names, unless the item needs that column."""
        return self._sheet.find(*(n for n in names if header_key(n) not in self._item_keys))

    def _require(self, names: Sequence[str], option: str) -> str:
        if header := self._sheet.find(*names):
            return header
        raise InputError(
            f"{self._sheet.path} has no column {names[0]!r}. "
            f"{suggest(names[0], [h[:40] for h in self._sheet.headers])} Name one with {option}."
        )

    def _find_sources(self) -> list[_Source]:
        layout = self._layout
        if layout.annotator_columns:
            headers = [self._require([n], "--annotator-columns") for n in layout.annotator_columns]
            return [_Source(header, self._sole_criterion(), header) for header in headers]
        if layout.label_column:
            header = self._require([layout.label_column], "--label-column")
            return [_Source(header, self._sole_criterion())]
        names = [layout.criterion] if layout.criterion else self._config.criteria
        free = [name for name in names if not (self._is_ours and header_key(name) in _OUR_COLUMNS)]
        if named := [_Source(found, name) for name in free if (found := self._spare(name))]:
            return named
        with_labels = [header for header in self._sheet.headers if self._holds_labels(header)]
        each = [h for h in with_labels if _ONE_ANNOTATOR.fullmatch(h) and h != self._annotator]
        each = [header for header in each if not _NO_ANNOTATOR.fullmatch(header)]
        if single := self._spare(*_LABEL):
            if each:
                self.warnings.append(
                    f"The labels are those in {single!r}. For each annotator's own, import with "
                    f"--annotator-columns {','.join(each)}."
                )
            return [_Source(single, self._sole_criterion())]
        if each:
            return [_Source(header, self._sole_criterion(), header) for header in each]
        candidates = f" Labels appear in: {', '.join(with_labels)}." if with_labels else ""
        raise InputError(
            f"{self._sheet.path} has no column named label or {' or '.join(names)}.{candidates} "
            "Name one with --label-column, or one for each annotator with --annotator-columns."
        )

    def _check_sources(self) -> None:
        """Refuse a file in which a cell of another column could be taken for a vote."""
        sheet, votes = self._sheet, [source.header for source in self.sources]
        if twice := [header for header in votes if sheet.headers.count(header) > 1]:
            raise InputError(f"{sheet.path} has two columns named {twice[0]!r}. Rename one.")
        self.warnings += check_uneven_rows(
            sheet,
            self._any_label,
            votes,
            one_question=all(source.annotator for source in self.sources),
            texts=[header for header in sheet.headers if header_key(header) in self._item_keys],
        )
        if self._layout.label_column or self._layout.annotator_columns:
            return
        if is_label_studio_table(sheet):  # its columns do not say which came with the task
            rivals = [header for header in sheet.headers if header not in LABEL_STUDIO_COLUMNS]
        elif len(votes) == 1 and header_key(votes[0]) in self._criteria:
            rivals = list(filter(None, map(self._spare, _LABEL)))
        else:
            return
        for rival in rivals:
            is_other = header_key(rival) not in self._criteria and self._holds_labels(rival)
            if is_other and rival not in votes and sheet.column(rival) != sheet.column(votes[0]):
                raise InputError(
                    f"{sheet.path} has labels in both {votes[0]!r} and {rival[:40]!r}. "
                    "Name the one that people gave with --label-column."
                )

    def _holds_labels(self, header: str) -> bool:
        if header == self._id or header_key(header) in self._item_keys:
            return False
        values = {cell_text(row.cells[header])[:200] for row in self._sheet.rows} - {""}
        return holds_labels(values, self._any_label)

    def _sole_criterion(self) -> str | None:
        """The criterion of a label column that names none; None if each row names its own."""
        return None if self._criterion else sole_criterion(self._config, self._layout.criterion)


def _field_names(headers: Sequence[str], item_columns: Collection[str]) -> Mapping[str, str]:
    spelt = {header_key(name): name for name in item_columns if name not in headers}
    return {
        header: header if header in item_columns else spelt.get(header_key(header), header)
        for header in headers
    }
