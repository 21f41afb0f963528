"""Real Ray, real processes and real signals."""

import json
import signal
import subprocess
import sys
import time
from contextlib import suppress
from ipaddress import ip_address

import psutil
import pytest

from judgelib.engine.executors.ray_private import SKIPPED_SERVICES, SWITCHED_OFF

RATE = 200  # calls a second


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def descendants(process, title=""):
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [child] if title in " ".join(child.cmdline()) else []
    return found


@pytest.fixture
def start(calibrated):
    """Starts rate-limited runs of 1,500 rows, and ends whatever is left of them."""
    calibrated.set(endpoint__rpm=RATE * 60)
    calibrated.write_logs(1500)
    started = []

    def start(*options):
        started.append(calibrated.spawn("run", "--date", calibrated.day, "--json", *options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def assert_whole(project):
    row = project.overall()
    assert (row["n_judged"], row["n_passed"], row["estimate"]) == (1500, 1200, 0.85)


def test_the_private_names_that_keep_ray_quiet_still_exist():
    from ray._private import ray_constants
    from ray._private.node import Node

    assert all(callable(getattr(Node, name)) for name in SKIPPED_SERVICES)
    assert all(isinstance(getattr(ray_constants, name), bool) for name in SWITCHED_OFF)


def test_ray_stays_on_loopback_and_survives_a_killed_worker_and_limiter(calibrated, server, start):
    driver = start("--engine", "ray", "--workers", 2)
    wait_for(lambda: server.calls > 300)
    hosts = set()
    for process in [psutil.Process(driver.pid), *descendants(driver)]:
        with suppress(psutil.NoSuchProcess):
            assert "dashboard.py" not in " ".join(process.cmdline())
            for link in process.net_connections():
                hosts |= {ip_address(end.ip) for end in (link.laddr, link.raddr) if end}
    assert hosts
    assert all((getattr(host, "ipv4_mapped", None) or host).is_loopback for host in hosts)
    # The logs are a single row group, and it is still spread over both workers.
    if psutil.cpu_count() > 1:
        wait_for(lambda: len(descendants(driver, "ray::judge_shard")) == 2)
    descendants(driver, "ray::judge_shard")[0].kill()
    wait_for(lambda: server.calls > 700)
    descendants(driver, "ray::Limiter")[0].kill()
    output, errors = driver.communicate(timeout=120)
    assert driver.returncode == 0, errors
    assert json.loads(output)["engine"] == "ray"
    assert_whole(calibrated)
    assert server.calls <= 1500 + 2 * RATE
    assert max(server.requests_by_second.values()) <= 1.25 * RATE


@pytest.mark.extra
def test_thousands_of_calls_go_to_ray_within_the_budget_and_a_cached_day_does_not(
    calibrated, server
):
    rows = calibrated.write_logs(9000)
    calibrated.set(budget__max_calls=7000)
    errors = calibrated.spawn("run", "--date", calibrated.day).communicate(timeout=120)[1]
    assert (server.calls, "2,000 calls to go" in errors) == (7000, True)
    output = calibrated.spawn("run", "--date", calibrated.day, "--json").communicate(timeout=120)[0]
    assert (json.loads(output)["engine"], calibrated.overall()["n_passed"]) == ("ray", 7200)
    calibrated.write_logs(rows.reverse())
    assert (calibrated.run()["engine"], server.calls) == ("local", 9000)


def test_a_job_finishes_here_if_ray_cannot_start(calibrated, server, monkeypatch, caplog):
    def refuse():
        server.rpm = 10**9
        raise OSError("no room for the object store")

    monkeypatch.setattr("judgelib.engine.executors.embedded._local_ray", refuse)
    calibrated.write_logs(9000)
    server.rpm = RATE * 60
    assert calibrated.run()["engine"] == "local"
    assert "Ray did not start: no room" in caplog.text
    assert calibrated.overall()["n_judged"] == server.counts["accepted"] == 9000


def test_a_signal_while_ray_starts_loses_no_reply(calibrated, server, start):
    calibrated.write_logs(9000)
    server.latency = 0.3
    driver = start()
    wait_for(lambda: descendants(driver, "gcs_server"))
    driver.terminate()
    errors = driver.communicate(timeout=120)[1]
    assert (driver.returncode, "Traceback" in errors) == (3, False)
    server.latency = 0
    calibrated.set(endpoint__rpm=None)
    calibrated.run("--engine", "local")
    assert server.calls == 9000


def test_a_killed_driver_leaves_no_orphan_and_the_rerun_finishes(calibrated, server, start):
    driver = start("--engine", "ray")
    wait_for(lambda: server.calls > 1000)
    family, workers = descendants(driver), descendants(driver, "ray::judge_shard")
    driver.kill()

    def is_gone(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    driver.wait()
    wait_for(lambda: workers and all(map(is_gone, workers)))
    for process in family:  # Ray's idle agents take a minute to notice
        with suppress(psutil.NoSuchProcess):
            process.kill()
    assert not (calibrated.store / "metrics").exists()
    calibrated.run()
    assert_whole(calibrated)
    assert server.calls <= 1500 + 2 * RATE


@pytest.mark.parametrize(("number", "engine"), [(signal.SIGTERM, "ray"), (signal.SIGINT, "local")])
def test_a_signal_stores_the_calls_in_flight_and_exits_3(calibrated, server, start, number, engine):
    server.latency = 0.3
    driver = start("--engine", engine)
    wait_for(lambda: server.calls > 200)
    driver.send_signal(number)
    errors = driver.communicate(timeout=120)[1]
    assert (driver.returncode, number.name in errors, "Traceback" in errors) == (3, True, False)
    server.latency = 0
    calibrated.set(endpoint__rpm=None)
    calibrated.run()
    assert_whole(calibrated)
    assert server.calls == 1500


def test_a_second_signal_drops_only_the_calls_in_flight(calibrated, server, start):
    driver = start()
    wait_for(lambda: server.calls > 200)
    server.latency = 60
    answered = server.calls
    wait_for(lambda: server.calls > answered + 5)
    for _ in range(2):
        driver.send_signal(signal.SIGINT)
        time.sleep(0.05)
    assert driver.wait(timeout=15) == 3
    server.latency, before = 0, server.calls
    calibrated.set(endpoint__rpm=None)
    calibrated.run()
    assert server.calls - before <= 1500 - answered + 1


def test_two_runs_at_once_buy_the_day_once_and_a_reader_never_sees_half(calibrated, server, start):
    calibrated.set(endpoint__rpm=60_000)
    runs = [start(), start()]
    wait_for(lambda: list(calibrated.store.glob("metrics/*/*")))
    while any(run.poll() is None for run in runs):
        assert_whole(calibrated)
    assert [run.returncode for run in runs] == [0, 0]
    assert [path.name for path in calibrated.store.glob("metrics/*/*")] == ["good.parquet"]
    assert_whole(calibrated)
    assert server.calls == 1500


@pytest.mark.extra
def test_a_callers_own_ray_session_is_used_and_left_running(calibrated):
    calibrated.write_logs(1500)
    script = f"""
import datetime, judgelib
from judgelib.engine.executors.embedded import EmbeddedRay
with EmbeddedRay() as own:
    own.wait_until_ready()
    import ray
    record = judgelib.run(judgelib.load_config({str(calibrated.path)!r}), {calibrated.day!r})
    print(record.engine, ray.is_initialized())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "ray True\n"
    assert_whole(calibrated)


def test_the_estimators_and_the_help_do_not_import_ray():
    script = """
import sys, judgelib
from judgelib.cli import main
main(["--help"], standalone_mode=False)
assert not {"numpy", "polars", "pydantic"} & set(sys.modules)
judgelib.estimate_rate, judgelib.estimate_segments, judgelib.run
assert "ray" not in sys.modules
"""
    assert "Exit codes" in subprocess.check_output([sys.executable, "-c", script], text=True)
