import atexit
import gc
import os
from functools import cache


@cache
def tune_process() -> None:
    """For a process of our own."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy starts threads that only spin
    gc.set_threshold(100_000, 20, 100)  # else a fifth of a busy worker's time goes to collection
    atexit.register(gc.freeze)  # the last collection alone takes 0.2 s
