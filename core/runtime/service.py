"""Calls into a child process: requests by name, several at a time, with progress events and cancelling."""

from __future__ import annotations

import itertools
import os
import threading
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..errors import LandsightError
from ..progress import SILENT, Progress
from .subprocesses import Child, Message, read_message, write_message

LANES = 2  # while one request computes, the other moves its data
Reply = tuple[Message, list[np.ndarray]]
Handler = Callable[[Message, list[np.ndarray], Progress], Reply]


class Service:
    """The parent's side. `call` may be used from several threads."""

    def __init__(self, module: str, title: str, folders: Sequence[Path] | None = None) -> None:
        self._child, self._title = Child(module, folders), title
        self._calls: dict[int, tuple[Future[Reply], list[Message]]] = {}
        self._numbers = itertools.count()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self) -> Service:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._child.stop()
        self._reader.join()

    def _read(self) -> None:
        while received := self._child.receive():
            future, events = self._calls[received[0].pop("id")]
            events.append(received[0]) if "event" in received[0] else future.set_result(received)

    def call(self, name: str, arrays: Sequence[np.ndarray] = (), progress: Progress = SILENT, **given: Any) -> Reply:
        number = next(self._numbers)
        future, events = self._calls[number] = Future[Reply](), list[Message]()
        self._child.send({"id": number, "name": name, "given": given}, arrays)
        while True:
            alive = self._reader.is_alive()
            done = wait([future], 0.1).done
            while events:
                event = events.pop(0)
                getattr(progress, event["event"])(event["value"])
            if done:
                break
            progress.check()
            if not alive:
                raise LandsightError(
                    f"The {self._title} process stopped unexpectedly; QGIS is unaffected. {self._child.last_words()}\n"
                    "Try DEVICE=cpu or a smaller tile or batch, and run Landsight > Check environment."
                )
        del self._calls[number]
        reply, results = future.result()
        if "error" in reply:
            raise LandsightError(reply["error"])
        return reply, results


def serve(requests: IO[bytes], replies: IO[bytes], handlers: dict[str, Handler]) -> None:
    """The child's side. It ends as soon as the parent does, even in the middle of a request."""
    sending = threading.Lock()

    def handle(request: Message, arrays: list[np.ndarray]) -> None:
        def send(message: Message, results: Sequence[np.ndarray] = ()) -> None:
            with sending:
                write_message(replies, message | {"id": request["id"]}, results)

        def event(name: str) -> Callable[[Any], None]:
            return lambda value: send({"event": name, "value": value})

        progress = Progress(event("info"), event("warn"), event("status"), event("on_fraction"))
        try:
            send(*handlers[request["name"]](request["given"], arrays, progress))
        except LandsightError as error:
            send({"error": str(error)})
        except Exception as error:
            traceback.print_exc()
            send({"error": f"{type(error).__name__}: {error}"})

    executor = ThreadPoolExecutor(LANES)
    while received := read_message(requests):
        executor.submit(handle, *received)
    os._exit(0)
