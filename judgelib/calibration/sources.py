"""The judge's verdicts on the days that labels were drawn from."""

from judgelib import gate
from judgelib.judge.stored import Identity
from judgelib.store.bucket import Bucket
from judgelib.store.calibrations import Calibration, SourceKey
from judgelib.store.day_counts import DayCounts, every_day_counts
from judgelib.store.drifts import read_moves
from judgelib.threads import map_ahead

MOST_GROWTH = 0.02  # of a day's rows since the draw; beyond it they are other traffic


def read_sources(
    store: Bucket, calibration: Calibration, identity: Identity
) -> dict[SourceKey, DayCounts]:
    """The newest counts of each such day by this judge, of the rows that the day then had."""
    keys = sorted({key for trial in calibration.trials if (key := trial.source_key)})
    moves = read_moves(store, calibration.version) if keys else []

    def read(key: SourceKey) -> DayCounts | None:
        day, rows = key
        for counted in every_day_counts(store, calibration.criterion, calibration.version, day):
            if (
                counted.passing == calibration.passing
                and (not rows or abs(counted.counts[0].n_rows - rows) <= MOST_GROWTH * rows)
                and counted.counts[0].n_judged
                and not any(map(identity.is_other_model, counted.models))
                and not gate.counts_other_judge(counted, moves)
            ):
                return counted
        return None

    found = zip(keys, map_ahead(read, keys, store.reads_at_once), strict=True)
    return {key: counted for key, counted in found if counted}
