"""The one loop behind every long job: tasks on an executor, with a bounded queue, progress and cancelling."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from ..progress import SILENT, Progress

Task = TypeVar("Task")
Result = TypeVar("Result")

# Past this, the single thread that folds or writes the results is the limit, and more only costs memory.
MAX_THREADS = 8


@dataclass(frozen=True)
class Workers:
    """An executor that outlives the job, such as a cluster's. Functions and tasks must then be picklable."""

    executor: Executor
    slots: int


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_tasks(
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    progress: Progress = SILENT,
    workers: Workers | None = None,
    *,
    count: int | None = None,
    threads: int | None = None,
) -> Iterator[tuple[Task, Result]]:
    """Yields each task with its result, in order. `count` is for tasks that come from a generator."""
    count = len(tasks) if isinstance(tasks, Sized) else count
    slots = workers.slots if workers else threads or min(cores(), MAX_THREADS)
    executor = workers.executor if workers else ThreadPoolExecutor(slots, "landsight")
    waiting = iter(tasks)
    queue: deque[tuple[Task, Future[Result]]] = deque()
    finished = 0
    try:
        while True:
            queue.extend((task, executor.submit(function, task)) for task in islice(waiting, 2 * slots - len(queue)))
            if not queue:
                return
            task, future = queue[0]
            while not wait([future], 0.1).done:
                progress.check()
            queue.popleft()
            yield task, future.result()
            finished += 1
            progress.report(finished / count) if count else progress.check()
    finally:
        for _, future in queue:
            future.cancel()
        if workers is None:
            executor.shutdown()
