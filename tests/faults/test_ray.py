"""Ray's failures end in a clear error, or the job goes on without Ray. All is on loopback."""

import json
import os
import random
import subprocess
import sys
from contextlib import suppress

import polars as pl
import psutil
import pytest

import judgelib
from judgelib import InputError, Placement
from tests.deploy.rig import RayCluster
from tests.deploy.servers import free_ports, wait_until


@pytest.fixture
def start(calibrated):
    """Starts runs of 100 rows, and ends whatever is left of them."""
    calibrated.write_logs(100)
    started = []

    def start(*options, env=os.environ):
        options = "--date", calibrated.day, "--json", *options
        started.append(calibrated.spawn("run", *options, env=env))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def errors_of(driver, code):
    errors = driver.communicate(timeout=120)[1]
    assert (driver.returncode, "Traceback" in errors) == (code, False), errors
    return errors


def read_until(driver, words):
    assert any(words in line for line in driver.stderr)


def on_path(folder, name, source):
    """The variable that makes Python find this module first."""
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(source)
    paths = filter(None, [str(folder), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(paths)}


def run_program(project, source, env=None):
    opening = f"""
import datetime, os, judgelib
def run(**placement):
    options = judgelib.Options(placement=judgelib.Placement(**placement))
    return judgelib.run(judgelib.load_config({str(project.path)!r}), {project.day!r}, options)
"""
    command = [sys.executable, "-c", opening + source]
    return subprocess.check_output(command, text=True, env=env, timeout=120).strip()


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"engine": "rey"}, "Did you mean 'ray'"),
        ({"engine": "Local"}, "Did you mean 'local'"),
        ({"engine": None}, "auto, ray, local"),
        ({"ray_address": "atuo"}, "Did you mean 'auto'"),
        ({"ray_address": "ray://127.0.0.1:10001"}, "Ray Client"),
        ({"ray_address": 6379}, "HOST:PORT"),
        *(({"workers": workers}, "from 1 to") for workers in (0, -1, 2.5, "4", True, 10**9)),
        *(({"ray_wait": seconds}, "seconds") for seconds in (-1, "5m", float("nan"), None)),
    ],
)
def test_a_placement_checks_its_fields(fields, advice):
    with pytest.raises(InputError, match=advice):
        Placement(**fields)


@pytest.mark.parametrize("address", ["", "auto", "local", "localhost:6379", "[::1]:6379"])
def test_a_placement_takes_the_addresses_that_ray_does(address):
    assert Placement("ray", address, 4).ray_address == address


def test_any_text_is_an_address_with_a_real_port_or_an_input_error():
    rng = random.Random(0)
    parts = ["localhost", "127.0.0.1", "[::1]", ":", ":", "6379", "0", "//", " ", "\n", "٣", "@"]
    taken = set()
    for _ in range(3000):
        with suppress(InputError):
            taken.add(Placement(ray_address="".join(rng.choices(parts, k=3))).ray_address)
    assert "localhost:6379" in taken
    assert {address.rpartition(":")[2] for address in taken} == {"6379"}


@pytest.mark.parametrize(
    "address",
    [
        "ray://127.0.0.1:10001?token=secret",
        "http://127.0.0.1:8265",
        "user:secret@127.0.0.1:6379",
        "127.0.0.1",
        "127.0.0.1:99999",
        "127.0.0.1:port",
    ],
)
def test_a_malformed_address_is_exit_2_before_any_call(calibrated, server, address):
    calibrated.write_logs(100)
    by_flag = calibrated.cli("run", "--date", calibrated.day, "--ray-address", address, code=2)
    variable = {"RAY_ADDRESS": address}
    by_variable = calibrated.cli("run", "--date", calibrated.day, code=2, env=variable)
    assert "HOST:PORT" in by_flag.stderr
    assert "RAY_ADDRESS" in by_variable.stderr
    assert "secret" not in by_flag.stderr + by_variable.stderr
    assert server.calls == 0
    calibrated.cli("run", "--date", calibrated.day, "--engine", "local", env=variable)


def test_a_callers_ray_client_session_is_refused(calibrated, monkeypatch):
    monkeypatch.setattr("ray.util.client.ray.is_connected", lambda: True)
    calibrated.write_logs(100)
    with pytest.raises(InputError, match="Ray Client"):
        judgelib.run(calibrated.config, calibrated.day)
    assert calibrated.run("--engine", "local")["calls"] == 100


def test_an_address_where_nothing_answers_is_exit_3(start):
    driver = start("--ray-address", f"127.0.0.1:{free_ports(1)[0]}")
    assert "nothing answers" in errors_of(driver, 3)


@pytest.fixture(scope="module")
def cluster():
    """A head that runs no tasks."""
    with RayCluster({"RAY_health_check_initial_delay_ms": "0"}) as cluster:
        cluster.start_head()
        yield cluster


@pytest.fixture
def join(start, cluster):
    def join(*options, **variables):
        env = cluster.environment() | variables
        return start("--ray-address", cluster.address, *options, env=env)

    return join


def test_a_wrong_token_is_exit_2(join):
    assert "RAY_AUTH_TOKEN" in errors_of(join(RAY_AUTH_TOKEN="another"), 2)


def test_a_cluster_with_no_workers_says_so_and_is_exit_3(join, server):
    errors = errors_of(join("--ray-wait", 1), 3)
    assert "no worker with a free CPU. Waiting up to 1 s" in errors
    assert "--ray-wait" in errors
    assert server.calls == 0


@pytest.mark.extra
def test_a_worker_that_comes_late_is_used_and_a_signal_ends_the_wait_for_the_next(
    calibrated, server, cluster, join
):
    calibrated.set(endpoint__rpm=300)
    driver = join()
    read_until(driver, "Waiting up to 300 s")
    with cluster.start_worker():
        wait_until(lambda: server.calls or driver.poll() is not None, "a call")
    read_until(driver, "no worker with a free CPU")
    driver.terminate()
    assert "SIGTERM" in errors_of(driver, 3)
    assert 0 < server.calls < 100


def test_losing_the_last_worker_while_judging_is_exit_3(calibrated, server, cluster, join):
    calibrated.set(endpoint__rpm=300)
    with cluster.start_worker():
        driver = join("--ray-wait", 1)
        wait_until(lambda: server.calls or driver.poll() is not None, "a call")
    assert "still has no worker" in errors_of(driver, 3)
    assert 0 < server.calls < 100


@pytest.mark.parametrize(
    ("node", "startup", "cause"),
    [
        ("head", "import sys; sys.modules['judgelib'] = None", "No module named 'judgelib"),
        ("worker", "import judgelib.version as v; v.VERSION = '0.0.1'", "has judgelib 0.0.1"),
    ],
    ids=["none on the head", "another on a worker"],
)
def test_a_node_without_this_judgelib_is_exit_2(start, server, tmp_path, node, startup, cause):
    variables = on_path(tmp_path / "node", "sitecustomize.py", startup)
    with RayCluster({}) as cluster:
        cluster.start_head(**variables if node == "head" else {})
        if node == "worker":
            cluster.start_worker(**variables)
        errors = errors_of(start("--ray-address", cluster.address, env=cluster.environment()), 2)
    assert cause in errors
    assert "on every node" in errors
    assert server.calls == 0


@pytest.fixture
def broken_ray(tmp_path):
    source = "raise SystemExit('no room for the object store')"
    return os.environ | on_path(tmp_path / "broken", "ray.py", source)


def test_a_day_of_two_million_rows_goes_on_when_ray_does_not_start(calibrated, start, broken_ray):
    rows = calibrated.rows(5).drop("id").select(pl.all().gather(pl.int_range(2_000_000) % 5))
    calibrated.write_logs(rows.with_row_index("id"))
    errors = errors_of(start(env=broken_ray), 0)
    assert "Ray did not start: no room" in errors
    row = calibrated.overall()
    assert (row["n_judged"], row["n_passed"]) == (2_000_000, 1_600_000)


def test_a_ray_that_was_asked_for_and_does_not_start_is_exit_3(start, broken_ray):
    errors = errors_of(start("--engine", "ray", env=broken_ray), 3)
    assert "Ray did not start: no room" in errors


@pytest.mark.parametrize("service", ["raylet", pytest.param("gcs_server", marks=pytest.mark.extra)])
def test_a_private_ray_that_dies_is_exit_3_and_the_rerun_finishes(
    calibrated, server, start, service
):
    calibrated.set(endpoint__rpm=120)
    driver = start("--engine", "ray")
    wait_until(lambda: server.calls > 4 or driver.poll() is not None, "every worker's start")
    family = psutil.Process(driver.pid).children(recursive=True)
    next(process for process in family if process.name() == service).kill()
    assert "has died" in errors_of(driver, 3)
    for process in family:  # Ray's idle agents take a minute to notice
        with suppress(psutil.NoSuchProcess):
            process.kill()
    calibrated.set(endpoint__rpm=None)
    calibrated.run()
    assert (calibrated.overall()["n_judged"], calibrated.overall()["n_passed"]) == (100, 80)
    assert server.calls <= 104


def test_the_host_program_keeps_its_state_and_can_join_its_own_cluster(calibrated, cluster):
    calibrated.write_logs(100)
    source = f"""
import faulthandler, gc, logging, signal, threading, time, psutil, ray

def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    settings = gc.get_threshold(), logging.getLogger("ray").level, faulthandler.is_enabled()
    return dict(os.environ), handlers, settings

def set_meanwhile():
    while not psutil.Process().children():
        time.sleep(0.01)
    os.environ.update(late)

late = {{"SET_MEANWHILE": "1", "OPENBLAS_NUM_THREADS": "7"}}
judgelib.run  # polars sets variables of its own at its import
before = state()
threading.Thread(target=set_meanwhile, daemon=True).start()
engine = run(engine="ray").engine
after = state()
assert after[1:] == before[1:]
ray.init({cluster.address!r})
print(engine, sorted(name for name, _ in after[0].items() ^ (before[0] | late).items()))
"""
    assert run_program(calibrated, source, cluster.environment()) == "ray []"


@pytest.mark.skipif(sys.platform != "linux", reason="CPU affinity is Linux's")
@pytest.mark.extra
def test_a_private_ray_has_only_the_cpus_that_the_process_may_use(calibrated):
    calibrated.write_logs(100)
    source = """
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import ray
init = ray.init
def init_and_show(**options):
    init(**options)
    print(ray.cluster_resources()["CPU"])
ray.init = init_and_show
run(engine="ray")
"""
    assert json.loads(run_program(calibrated, source)) == 1


@pytest.mark.extra
def test_a_programs_own_sigterm_handler_outlives_a_run_on_ray(calibrated):
    calibrated.write_logs(100)
    script = f"""
import judgelib, signal
signal.signal(signal.SIGTERM, lambda *_: print("handled"))
options = judgelib.Options(placement=judgelib.Placement(engine="ray"))
judgelib.run(judgelib.load_config({str(calibrated.path)!r}), "{calibrated.day}", options)
signal.raise_signal(signal.SIGTERM)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, "SIGTERM" in done.stderr) == (0, "handled\n", False)


@pytest.mark.extra
def test_a_job_goes_on_when_another_takes_every_cpu_in_the_middle_of_a_stage(calibrated, start):
    calibrated.write_logs(
        calibrated.rows(60_000).with_columns(text=pl.lit("a")), row_group_size=5000
    )
    slow = "{% for i in range(30) %}{{ text | trim }}{% endfor %}"
    calibrated.set(criteria__good__input=slow, budget__max_calls=1)
    hog = """
import ray, time
ray.init(address=%r)
ray.get([ray.remote(lambda: time.sleep(100)).remote() for _ in range(3)])
"""
    with RayCluster({}) as cluster:
        cluster.start_head()
        node = cluster.start_worker()
        options = "--uncalibrated", "--ray-wait", 0, "--ray-address", cluster.address
        driver = start(*options, env=cluster.environment())
        wait_until(lambda: any("stage" in p.name() for p in node.process.children(True)), "a stage")
        other = subprocess.Popen(
            [sys.executable, "-c", hog % cluster.address], env=cluster.environment()
        )
        try:
            errors_of(driver, 4)
        finally:
            other.kill()
            other.wait()
