"""Printing what a run's figures rest on, and which labels would help."""

import judgelib
from judgelib.cli.shared import interval, rate, say, say_table


def labels_used(used: judgelib.LabelsUsed) -> str:
    kinds = [f"{n:,} {kind}" for kind in ("drawn", "imported") if (n := getattr(used, kind))]
    days = dict.fromkeys(str(day) for day in (used.first_day, used.last_day) if day)
    return f"{' and '.join(kinds) or 'no'} labels" + (f" of {' to '.join(days)}" if days else "")


def show_basis(record: judgelib.RunRecord) -> None:
    """For each criterion's newest day."""
    days = sorted((day for day in record.days if day.status), key=lambda day: day.date)
    for name, day in {day.criterion: day for day in days}.items():
        if day.labels is None:
            fix = "Draw labels with `judgelib labels sample CONFIG`."
            lack = f"no corrected {'figures' if day.classes else 'rate'}"
            say(f"{name} has no calibration, so {lack}, and the run exits 4. {fix}")
            continue
        say(f"{day.date} {name} rests on {labels_used(day.labels)}.")
        for line in _advice(day, day.labels, record.waiting_labels.get(name, 0)):
            say(f"  {line}")
        if day.weakest_segments:
            rows = [
                (
                    f"{s.dimension}: {s.segment[:60]}",
                    *(f"{s.n_rows:,}", rate(s.estimate), interval(s.ci_low, s.ci_high)),
                )
                for s in day.weakest_segments
            ]
            say_table(["lowest and least certain segments", "rows", "corrected", "interval"], rows)
    for name, misfits in record.misfits.items():
        for misfit in misfits:
            say(f"Misfit in {name}: {misfit} Days that rested on them are published again.")


def _advice(day: judgelib.DayResult, used: judgelib.LabelsUsed, waiting: int) -> list[str]:
    statuses = [day.status, *(own.status for own in (day.classes.figures if day.classes else ()))]
    lines = {
        f"{used.unknown:,} drawn rows are skipped or tied, which widens the interval. "
        "`judgelib labels status` shows their draws.": used.unknown,
        f"{used.without_source:,} are of days that this judge has not judged. If their logs "
        f"remain, `judgelib backfill CONFIG --from {used.first_day} --to {used.last_day}` narrows "
        "the interval.": used.without_source,
        f"{used.not_random:,} were declared a random sample, but the judge passes them far more or "
        "less often than the traffic. They count as chosen labels.": used.not_random,
        f"{waiting:,} more labels count once you run `judgelib calibrate`.": waiting,
        "The judge may have changed between the older labels and the newer, and the interval "
        "allows for that. More drawn labels will settle it.": used.is_doubted,
        f"{day.unlabelled_texts:.0%} of the traffic is a few texts that have no label, which "
        "widens the interval. `judgelib labels sample` asks for them first.": day.unlabelled_texts,
        "The labels do not yet show that the judge beats chance. Draw more with `judgelib labels "
        "sample`, or improve the rubric.": "uninformative" in statuses,
    }
    return [line for line, applies in lines.items() if applies]
