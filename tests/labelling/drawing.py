"""Drawing sheets from a project, and handing them in with generated labels."""

import judgelib
from judgelib.labels.draws import drawn_labels
from judgelib.labels.store import LabelStore
from judgelib.store.bucket import Bucket
from tests.conftest import day
from tests.labels.bench import read_csv, write_csv


def publish(project, rows, offset=0):
    """Judge a day with no calibration. `rows` is a frame, or how many to generate."""
    rows = project.rows(rows, day=day(offset)) if isinstance(rows, int) else rows
    project.write_logs(rows, f"{offset}.parquet")
    project.run("--uncalibrated", day=day(offset), code=4)
    return rows


def sample(project, size=40, first=None, **options):
    path = project.folder / "sheet.csv"
    return judgelib.sample_audit(project.config, first, path, size=size, overwrite=True, **options)


def draw(project, size=40, first=None, **options):
    sample(project, size, first, **options)
    return read_csv(project.folder / "sheet.csv")


def truth(text):
    return "fail" if "BAD" in text else "pass"


def load(project, rows, **options):
    path = write_csv(project.folder / "filled.csv", rows)
    return judgelib.import_labels(project.config, path, **options)


def hand_in(project, rows, label=truth, **options):
    return load(project, [row | {"label": label(row["trace"])} for row in rows], **options)


def label_store(project):
    return LabelStore.as_stored(Bucket(project.config.store))


def drawn(project):
    return drawn_labels(label_store(project), "good", project.config.criteria["good"])


def items_in(project, split):
    found = label_store(project).labelled_items("good", project.config.criteria["good"], split)
    return [labelled.item for labelled in found]


def status(project):
    return judgelib.label_status(project.config)["good"]


def pass_rate(labels):
    return sum(x.weight for x in labels if x.label == "pass") / sum(x.weight for x in labels)
