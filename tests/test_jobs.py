import signal
import subprocess
import sys
import time
from pathlib import Path

import judgelib
from tests.conftest import DAY

JOBS = Path(__file__).parents[1] / "jobs"


def start(job, project, *options):
    line = [sys.executable, JOBS / f"{job}.py", project.path, *map(str, options)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(line, stdin=subprocess.DEVNULL, **pipes)


def test_the_nightly_job_publishes_without_a_dev_split_and_exits_as_the_command_does(calibrated):
    calibrated.write_logs(100)
    calibrated.set(alerts={"max_width": 0.01})
    job = start("nightly", calibrated, "--date", DAY)
    assert "Drift check of good" in job.communicate(timeout=120)[0]
    assert job.returncode == 4
    assert calibrated.overall()["estimate"] == 0.85


def test_a_signal_during_the_drift_check_stops_the_night(calibrated, server):
    judgelib.import_labels(calibrated.config, calibrated.write_labels(split="dev"))
    calibrated.write_logs(100)
    server.latency = 0.2
    job = start("nightly", calibrated, "--date", DAY)
    while not server.calls and job.poll() is None:
        time.sleep(0.01)
    job.send_signal(signal.SIGTERM)
    assert "Stopped by SIGTERM" in job.communicate(timeout=120)[0]
    assert job.returncode == 3
    assert not (calibrated.store / "metrics").exists()


def test_the_backfill_job_publishes_its_range(calibrated):
    calibrated.write_logs(100)
    job = start("backfill", calibrated, "--from", DAY, "--to", DAY, "--yes")
    output = job.communicate(timeout=120)[0]
    assert job.returncode == 0, output
    assert calibrated.overall()["estimate"] == 0.85
