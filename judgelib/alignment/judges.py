"""The judge that a config and its pinned examples define, and the record of every such judge."""

from dataclasses import replace

from judgelib.config import Config
from judgelib.errors import InputError
from judgelib.judge.code import read_code
from judgelib.judge.prompt import Judge
from judgelib.judge.stored import Identity
from judgelib.judge.template import compile_template
from judgelib.labels.examples import pinned_examples
from judgelib.redaction.redactor import rule_names, sealed, unsealed
from judgelib.store.bucket import Bucket
from judgelib.store.calibrations import latest_calibration
from judgelib.store.drifts import read_moves
from judgelib.store.formats import read_record, write_record
from judgelib.store.layout import judge_path


def current_judge(config: Config, name: str) -> Judge:
    criterion = config.criterion(name)
    try:
        compile_template(criterion.input)
    except InputError as error:
        raise InputError(f"criteria.{name}.input: {error}") from None
    examples = pinned_examples(Bucket(config.store), name, criterion)
    source = read_code(config, name).digest if criterion.function else ""
    return Judge.from_config(config, name, examples, source)


def identity_of(store: Bucket, name: str, version: str) -> Identity:
    """What the calibration and the drift checks say of which replies are this judge's."""
    calibration = latest_calibration(store, name, version)
    periods = (move.other_period for move in read_moves(store, version))
    return Identity(tuple(calibration.models if calibration else ()), tuple(filter(None, periods)))


def save_judge(store: Bucket, judge: Judge) -> None:
    if not store.stat(judge_path(judge.version)):
        record = {name: value for name, value in vars(judge).items() if name != "criterion"}
        record |= {"prefix": judge.prefix, "redact": sealed(judge.redact)}
        write_record(store, judge_path(judge.version), record)


def load_judge(store: Bucket, version: str) -> Judge | None:
    return read_record(store, judge_path(version), Judge)


def load_judge_for(config: Config, name: str, version: str) -> Judge | None:
    """As a criterion's, with those of its `redact` patterns that the config still spells out."""
    if not (judge := load_judge(Bucket(config.store), version)):
        return None
    return replace(judge, criterion=name, redact=unsealed(judge.redact, rule_names(config.redact)))
