"""The one loop behind every long job: tasks on an executor, with a bounded queue, progress and cancelling."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np

from ..progress import SILENT, Progress

Task = TypeVar("Task")
Result = TypeVar("Result")

# Past this, the single thread that folds or writes the results is the limit, and more only costs memory.
MAX_THREADS = 8
# One task runs and one waits, so that no worker is idle and results cannot pile up in memory.
_TASKS_PER_SLOT = 2
_CANCEL_CHECK_SECONDS = 0.1
_REUSED_BYTES = 16 * 2**20  # see `_reuse_freed_memory`


@dataclass(frozen=True)
class Workers:
    """An executor that outlives the job, such as a cluster's. Functions and tasks must then be picklable."""

    executor: Executor
    slots: int  # how many tasks it runs at once


def cores() -> int:
    """The number of processor cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def run_tasks(
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    progress: Progress = SILENT,
    workers: Workers | None = None,
    *,
    count: int | None = None,
    threads: int | None = None,
) -> Iterator[tuple[Task, Result]]:
    """Calls a function on each task in parallel, and yields each task with its result, in the tasks' order.

    The work runs on `workers` if they are given, and otherwise in `threads` threads (by default one for each core, up
    to MAX_THREADS). Tasks that come from a generator need their `count` for progress to be reported.

    >>> list(run_tasks(abs, [-2, 3]))
    [(-2, 2), (3, 3)]
    """
    if isinstance(tasks, Sized):
        count = len(tasks)
    if workers:
        slots = workers.slots
        executor = workers.executor
    else:
        slots = threads or min(cores(), MAX_THREADS)
        _reuse_freed_memory()
        executor = ThreadPoolExecutor(slots, thread_name_prefix="landsight")
    waiting = iter(tasks)
    queue: deque[tuple[Task, Future[Result]]] = deque()
    finished = 0
    try:
        while True:
            for task in islice(waiting, _TASKS_PER_SLOT * slots - len(queue)):
                queue.append((task, executor.submit(function, task)))
            if not queue:
                return
            # The task stays in the queue while it is awaited, so that it too is cancelled below.
            task, future = queue[0]
            while not wait([future], timeout=_CANCEL_CHECK_SECONDS).done:
                progress.check()
            queue.popleft()
            yield task, future.result()
            finished += 1
            if count:
                progress.report(finished / count)
            else:
                progress.check()
    finally:
        for _, future in queue:
            future.cancel()
        if workers is None:
            executor.shutdown()


def _reuse_freed_memory() -> None:
    """Frees one large block, so that a window's arrays take the memory that the last window's had.

    Linux's C library hands freed memory back to the system, down to twice the largest block that it has seen freed
    (mallopt(3), "dynamic mmap threshold"). Getting it back page by page took a third of the time of `assess`.
    """
    np.empty(_REUSED_BYTES, np.uint8)
