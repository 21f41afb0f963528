"""The server with its logs and its store on a real S3 server."""

import html
import io
import os
import re

import polars as pl
import pytest

import judgelib
from judgelib.store import clients
from tests.deploy.rig import BUCKET, s3_client, seaweedfs
from tests.web.site import REPORT, RUN, Labeller, serving

pytestmark = pytest.mark.cluster


@pytest.fixture
def s3(tmp_path_factory, monkeypatch):
    with seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as variables:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        clients.connect.cache_clear()
        yield s3_client(variables)
    clients.connect.cache_clear()


def ready(client, path):
    while (reply := client.get(path)).status_code == 202:
        pass
    return reply.raise_for_status()


def test_labelling_aligning_and_following_failures(project, s3):
    project.write_logs(200)
    s3.upload_file(project.folder / "logs/part.parquet", BUCKET, "logs/part.parquet")
    project.set(logs__path=f"s3://{BUCKET}/logs", store=f"s3://{BUCKET}/store")
    project.set(logs__segments=["product"])
    judgelib.import_labels(project.config, project.write_labels(5, 1, 4, 0, split="dev"))
    project.calibrate(tp=20, fn=1, tn=20, fp=1)
    project.run()

    with serving(project.config) as url, Labeller(url, "annotator 1", "drawn", "good") as expert:
        labelled = []
        for _ in range(5):
            labelled.append(expert.look())
            expert.do("save", labelled[-1], label="fail" if "BAD" in expert.page else "pass")
        assert expert.post(RUN).json()["judged"] == 10
        assert expert.get(REPORT).json()["per_schema"]["good"]["tpr"] == pytest.approx(5 / 6)

    with serving(project.config) as url, Labeller(url, "annotator 1", "drawn", "good") as expert:
        assert all(id_ in ready(expert, "/labels").text for id_ in labelled)
        assert expert.look() not in labelled
        day = re.findall(r'href="(/day\?.+?)"', ready(expert, "/report").text)[0]
        failures = re.findall(r'href="(/failures\?.+?)"', ready(expert, html.unescape(day)).text)[0]
        failures = html.unescape(failures)
        assert "BAD answer" in ready(expert, failures).text
        export = expert.post(failures.replace("?", "/export?format=parquet&")).json()["url"]
        summary = ready(expert, export).json()
        rows = pl.read_parquet(io.BytesIO(ready(expert, summary["url"]).content))
        assert set(rows["label"]) == {"fail"}
        assert rows["trace"].str.contains("BAD answer").all()

    stored = s3.list_objects_v2(Bucket=BUCKET, Prefix="store/labels/")["KeyCount"]
    assert stored > 5
    assert not project.store.exists()
