"""Three Ray nodes with no shared folder, and the logs and the store on a real S3 server."""

import io
import json
import time
from datetime import timedelta

import polars as pl
import psutil
import pytest

from tests.deploy.rig import BUCKET, RayCluster, s3_client, seaweedfs
from tests.deploy.servers import PATIENCE_SECONDS, wait_until

pytestmark = pytest.mark.cluster

PER_SECOND = 200


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as variables:
        yield variables


@pytest.fixture(scope="module")
def cluster(s3):
    with RayCluster(s3) as cluster:
        cluster.start_head()
        cluster.workers = [cluster.start_worker(), cluster.start_worker()]
        yield cluster


@pytest.fixture
def site(calibrated, server, cluster, s3):
    site = Site(calibrated, server, cluster, s3_client(s3))
    yield site
    for driver in site.drivers:
        driver.kill()
        driver.communicate()


class Site:
    def __init__(self, project, server, cluster, client):
        self.project, self._server, self._cluster, self._client = project, server, cluster, client
        self.drivers = []

    def upload(self):
        """Copy the project's logs and store to S3, as they are now."""
        folder = self.project.folder
        for path in [*folder.glob("logs/**/*"), *folder.glob("store/**/*")]:
            if path.is_file():
                self._client.upload_file(path, BUCKET, str(path.relative_to(folder.parent)))

    def switch_over(self, per_second=PER_SECOND):
        """From now on use S3, under a limit that only the shared limiter can keep."""
        root = f"s3://{BUCKET}/{self.project.folder.name}"
        self.project.set(logs__path=f"{root}/logs", store=f"{root}/store")
        self.project.set(endpoint__rpm=60 * per_second)
        self._server.rpm, self._server.limit_headers = 60 * per_second, False
        self._server.requests.clear()
        self._server.counts.clear()

    def start(self, command, *options):
        options = *options, "--json", "--ray-address", self._cluster.address
        self.drivers.append(self.project.spawn(command, *options, env=self._cluster.environment()))
        return self.drivers[-1]

    def wait_for_calls(self, driver, count):
        wait_until(lambda: self._server.calls >= count or driver.poll() is not None, "calls")
        assert driver.poll() is None, driver.communicate()

    def figures(self):
        key = f"{self.project.folder.name}/store/metrics/dt={self.project.day}/good.parquet"
        content = self._client.get_object(Bucket=BUCKET, Key=key)["Body"].read()
        return pl.read_parquet(io.BytesIO(content))


def finish(driver):
    output, errors = driver.communicate(timeout=PATIENCE_SECONDS)
    assert driver.returncode == 0, errors
    return json.loads(output), errors


def test_the_nodes_listen_on_loopback_alone(cluster):
    sockets = [s for p in psutil.Process().children(True) for s in p.net_connections("tcp")]
    listening = {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN}
    assert {address.removeprefix("::ffff:") for address in listening} - {"::1"} == {"127.0.0.1"}


@pytest.mark.extra
def test_jobs_share_one_limit_and_the_nightly_run_goes_ahead_of_a_backfill(site, server):
    project, earlier = site.project, site.project.day - timedelta(30)
    project.write_logs(200)
    project.write_logs(project.rows(6000, day=earlier), "earlier.parquet")
    site.upload()
    site.switch_over(25)  # so that the limit, and not a busy machine, sets the nightly run's pace

    backfill = site.start("backfill", "--from", earlier, "--to", earlier, "--yes")
    site.wait_for_calls(backfill, 25)
    finish(site.start("run", "--date", project.day))
    site.wait_for_calls(backfill, server.calls + 25)
    backfill.terminate()

    assert backfill.wait(PATIENCE_SECONDS) == 3
    nightly = [n for n, request in enumerate(server.requests) if str(project.day) in request.trace]
    assert len(nightly) / (nightly[-1] - nightly[0] + 1) > 0.8
    assert server.counts["refused"] <= 0.02 * server.calls


@pytest.mark.extra
def test_no_orphan_keeps_calling_after_the_driver_is_killed(site, server):
    site.project.write_logs(30_000)
    site.upload()
    site.switch_over()
    driver = site.start("run", "--date", site.project.day)
    site.wait_for_calls(driver, 200)
    driver.kill()
    at_death = server.calls
    wait_until(lambda: time.time() - server.last_call > 4, "the calls to end")
    assert server.calls - at_death <= 2 * PER_SECOND


def test_losing_a_node_changes_no_figure_and_the_limit_holds(site, server, cluster):
    project = site.project
    project.set(logs__segments=["product"])
    project.write_logs(2400, row_group_size=500)
    site.upload()
    project.run("--engine", "local")
    clean = project.figures()
    site.switch_over()

    driver = site.start("run", "--date", project.day)
    site.wait_for_calls(driver, 1000)
    cluster.workers.pop().kill()
    record, errors = finish(driver)
    cluster.workers.append(cluster.start_worker())  # for the other tests

    assert (record["engine"], "A worker died" in errors) == ("ray", True)
    assert site.figures().select(clean.columns).equals(clean)
    assert server.counts["refused"] <= 0.02 * server.calls
    assert server.counts["accepted"] - 2400 <= 2 * PER_SECOND
