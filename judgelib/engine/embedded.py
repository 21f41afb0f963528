"""A private Ray on this machine, which listens on loopback only and contacts nothing outside."""

import logging
import os
import secrets
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from typing import Self
from unittest.mock import patch

from judgelib.errors import cause_of

log = logging.getLogger(__name__)

MAX_CPUS = 8  # each worker sends over 10,000 calls a second
# The first asks cloud metadata addresses who the provider is, whatever the settings say.
# The other two serve an autoscaler and a log stream that we do not use.
SKIPPED_SERVICES = ("start_api_server", "start_monitor", "start_log_monitor")
_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, keeps Ray on loopback on Linux
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # else, under `uv run`, Ray ships the working directory
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # else Ray writes one into the home folder
    "RAY_enable_metrics_collection": "0",
    "OPENBLAS_NUM_THREADS": "1",  # workers do no linear algebra, and its idle threads spin
    # Look for the new node often: by default, a whole second is slept.
    "RAY_raylet_client_connect_timeout_milliseconds": "20",
    "RAY_raylet_client_num_connect_attempts": "500",
}


class EmbeddedRay:
    """Starts and stops in a thread of its own, so that the driver can read and write meanwhile.

    Ray's processes die with the thread that started them, and so with a killed driver.
    """

    def __init__(self) -> None:
        self._started: Future[None] = Future()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._live, daemon=True)
        self._environment = patch.dict(os.environ, _ENVIRONMENT)

    def __enter__(self) -> Self:
        self._environment.start()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._thread.join()
        self._environment.stop()

    def is_ready(self) -> bool:
        return self._started.done() and not self._started.exception()

    def wait_until_ready(self) -> None:
        self._started.result()

    def stop(self) -> None:
        self._stopping.set()

    def _live(self) -> None:
        try:
            with _local_ray():
                self._started.set_result(None)
                self._stopping.wait()
        except Exception as error:
            if self._started.done():
                raise
            log.warning("Ray did not start: %s.", cause_of(error))
            self._started.set_exception(error)


@contextmanager
def ray_kept_off_stdout() -> Iterator[None]:
    """Ray would announce a dead worker or node there, in the middle of our results."""
    with patch("ray._private.worker.print_to_stdstream", lambda *_, **__: None):
        yield


@contextmanager
def _local_ray() -> Iterator[None]:
    import ray
    from ray._private import ray_constants
    from ray._private.node import Node
    from ray._private.utils import get_num_cpus  # it knows a container's limit

    # Not the system's choice of folder: the path of a socket in it must be short.
    scratch = tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True)
    with scratch as folder, ray_kept_off_stdout():
        try:
            with ExitStack() as quiet:
                # Ray reads the variable once, and our caller may have imported it before.
                quiet.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
                for service in SKIPPED_SERVICES:
                    quiet.enter_context(patch.object(Node, service))
                ray.init(
                    address="local",
                    num_cpus=min(max(1, int(get_num_cpus(True))), MAX_CPUS),
                    num_gpus=0,
                    object_store_memory=256 << 20,
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                    _temp_dir=folder,
                )
            yield
        finally:
            ray.shutdown()
