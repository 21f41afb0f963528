import io
import os
import random
from datetime import timedelta

import polars as pl
import pytest
from moto.server import ThreadedMotoServer

from judgelib.config.logs import Logs
from judgelib.errors import LogsChanged
from judgelib.logs.files import open_log
from judgelib.logs.listing import list_logs
from judgelib.logs.reading import read_rows
from judgelib.logs.source import numbered
from judgelib.logs.survey import survey
from judgelib.store import bucket, clients
from judgelib.store.bucket import Bucket
from tests.deploy.rig import BUCKET, s3_client, s3_variables

ROOT = f"s3://{BUCKET}"


@pytest.fixture
def s3(monkeypatch):
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    variables = s3_variables(f"http://127.0.0.1:{moto.get_host_and_port()[1]}")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    clients.connect.cache_clear()
    client = s3_client(variables)
    client.create_bucket(Bucket=BUCKET)
    yield client
    for entry in client.list_objects_v2(Bucket=BUCKET).get("Contents", []):
        client.delete_object(Bucket=BUCKET, Key=entry["Key"])
    clients.connect.cache_clear()
    moto.stop()


def upload(s3, key, rows, **options):
    content = io.BytesIO()
    rows.write_parquet(content, **options)
    s3.put_object(Bucket=BUCKET, Key=key, Body=content.getvalue())
    return len(content.getvalue())


def test_logs_and_store_on_s3_give_the_figures_of_a_local_run(calibrated, s3):
    calibrated.set(logs__segments=["product"])
    upload(s3, f"logs/dt={calibrated.day}/part 1.parquet", calibrated.write_logs(200))
    calibrated.run()
    local = calibrated.figures().drop("calibration_id")

    calibrated.set(logs__path=f"{ROOT}/logs/", store=f"{ROOT}/store")
    calibrated.calibrate()
    assert calibrated.run()["calls"] == 200
    stored = s3.get_object(Bucket=BUCKET, Key=f"store/metrics/dt={calibrated.day}/good.parquet")
    assert pl.read_parquet(stored["Body"].read()).select(local.columns).equals(local)
    assert calibrated.run()["days"][0]["action"] == "unchanged"


def test_a_large_file_is_read_in_ranges(calibrated, s3, monkeypatch):
    unused = pl.Series([random.Random(n).randbytes(60_000) for n in range(100)])
    rows = calibrated.rows(100).with_columns(unused=unused)
    assert upload(s3, "logs/big.parquet", rows, row_group_size=40) > bucket._ONE_REQUEST_BYTES
    fetched, get_range = [], Bucket.get_version

    def count_range(self, entry, start, end):
        fetched.append(end - start)
        return get_range(self, entry, start, end)

    monkeypatch.setattr(Bucket, "get_version", count_range)
    calibrated.set(logs__path=f"{ROOT}/logs/big.parquet")
    calibrated.run()
    assert (calibrated.overall()["n_judged"], calibrated.overall()["n_passed"]) == (100, 80)
    assert 0 < sum(fetched) < 1_000_000


def test_a_glob_takes_only_what_it_names(calibrated, s3):
    upload(s3, "logs/eu/a.parquet", calibrated.rows(10))
    upload(s3, "logs/us/a.parquet", calibrated.rows(20, start=10))
    upload(s3, "logs/us/b.parquet", calibrated.rows(40, start=30))
    upload(s3, "logs/eu/a2.parquet", calibrated.rows(5, day=calibrated.day - timedelta(1)))
    calibrated.set(logs__path=f"{ROOT}/logs/*/a*.parquet")
    calibrated.run()
    assert calibrated.overall()["n_rows"] == 30


def test_a_file_too_large_for_one_request_is_stored_whole(s3, tmp_path):
    content = random.Random(0).randbytes(12 << 20)
    (tmp_path / "big").write_bytes(content)
    store = Bucket(f"{ROOT}/store")
    store.put("big", tmp_path / "big")
    store.copy("big", "copy")
    assert store.get("copy") == content


@pytest.mark.parametrize("key", ["logs__path", "store"])
def test_a_missing_bucket_is_named_before_any_call(calibrated, server, s3, key):
    calibrated.write_logs(10)
    calibrated.set(**{key: "s3://absent/folder"})
    assert "s3://absent/folder" in calibrated.cli("run", "--uncalibrated", code=2).output
    assert server.calls == 0


@pytest.mark.parametrize("unused_bytes", [0, 60_000], ids=["whole", "in ranges"])
@pytest.mark.parametrize("change", ["replace", "delete"])
def test_only_the_listed_version_of_an_object_is_read(calibrated, s3, unused_bytes, change):
    unused = pl.Series([random.Random(n).randbytes(unused_bytes) for n in range(100)])
    rows = calibrated.rows(100).with_columns(unused=unused)
    upload(s3, "logs/a.parquet", rows, row_group_size=40)
    logs = Logs(path=f"{ROOT}/logs", id="id", time="at")
    fragments = numbered(survey(list_logs(logs.path).files, logs).fragments)

    def alter():
        if change == "replace":
            upload(s3, "logs/a.parquet", rows.reverse(), row_group_size=40)
        else:
            s3.delete_object(Bucket=BUCKET, Key="logs/a.parquet")

    with pytest.raises(LogsChanged), open_log(fragments[0].file) as (parquet, _):
        alter()
        assert parquet.read_row_group(1, ["id"])["id"][0].as_py() == rows["id"][40]
        list(read_rows(fragments, ["id"]))
