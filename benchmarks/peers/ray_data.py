"""Ray Data's HTTP request processor."""

from typing import Any

import pyarrow.dataset as ds
from workload import CORES, begin, finish, label_of

if __name__ == "__main__":
    job = begin()
    import ray
    from ray.data.llm import HttpRequestProcessorConfig, build_processor

    def ask(row: dict[str, Any]) -> dict[str, Any]:
        return {"payload": job.request(row["text"])}

    def read(row: dict[str, Any]) -> dict[str, Any]:
        content = row["http_response"]["choices"][0]["message"]["content"]
        return {"id": row["id"], "label": label_of(content)}

    # Spare logical CPUs let the reading and writing stages run beside one actor for each core.
    ray.init(address="local", num_cpus=2 * CORES, include_dashboard=False, log_to_driver=False)
    ray.data.DataContext.get_current().enable_progress_bars = False
    config = HttpRequestProcessorConfig(
        url=f"{job.base_url}/chat/completions", batch_size=512, concurrency=(CORES, CORES)
    )
    logs = ray.data.read_parquet(job.files, override_num_blocks=4 * CORES)
    verdicts = build_processor(config, preprocess=ask, postprocess=read)(
        logs.select_columns(["id", "text"])
    )
    target = str(job.folder / "verdicts")
    verdicts.select_columns(["id", "label"]).write_parquet(target, mode="overwrite")
    finish(ds.dataset(target).count_rows())
