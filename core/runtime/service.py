"""Calls into a child process: typed requests, several at a time, with progress events and cancelling.

Every line on the pipe has the `id` of its call. The parent sends one line, with the `request` and the `language` of
the user. The child answers with any number of lines that hold an `event`, and then one that holds the `reply` or an
`error`.
"""

from __future__ import annotations

import itertools
import os
import threading
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any, Generic

import numpy as np

from ..errors import LandsightError
from ..language import language, tr, use_language
from ..progress import SILENT, Progress
from .children import POLL_SECONDS, Child, Message, read_message, start_child, write_message
from .imports import MissingPackage
from .messages import ReplyT, Request, decode, encode
from .paths import package_folders

# How many requests a child handles at once: while one computes, the other moves its data.
LANES = 2


class ChildStopped(LandsightError):
    """The child process crashed or was killed."""


@dataclass(frozen=True)
class _PendingCall:
    """Where the reading thread leaves what arrives for one call."""

    outcome: Future[tuple[Message, list[np.ndarray]]] = field(default_factory=Future)
    events: deque[Message] = field(default_factory=deque)


class Service:
    """The parent's side. At the first call, it starts `module`, named from `core` down, in a child process.

    `title` names the process in error messages. The child gets a Python that can load `packages`. `folders` are
    searched for packages first; the default is all that Landsight has installed.
    """

    def __init__(
        self, module: str, title: str, folders: Sequence[Path] | None = None, packages: tuple[str, ...] = ()
    ) -> None:
        self._module = module
        self._title = title
        self._folders = package_folders() if folders is None else folders
        self._packages = packages
        self._child: Child | None = None
        self._starting = threading.Lock()
        self._ended = threading.Event()
        self._pending: dict[int, _PendingCall] = {}
        self._call_ids = itertools.count()

    def __enter__(self) -> Service:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, progress: Progress = SILENT) -> Child:
        """Starts the child unless that has been done, and returns it."""
        with self._starting:
            if self._child is None:
                self._child = start_child(self._module, self._packages, self._folders, progress)
                threading.Thread(target=self._read, args=[self._child], daemon=True).start()
            return self._child

    def stop(self) -> None:
        """Ends the child at once, even in the middle of a request."""
        if self._child:
            self._child.stop()
            self._ended.wait()

    def call(self, request: Request[ReplyT], progress: Progress = SILENT) -> ReplyT:
        """Sends a request and waits for its reply. Several threads may call at once.

        What the child reports meanwhile reaches `progress` in the caller's thread. An error in the child is raised
        here as a LandsightError.
        """
        child = self.start(progress)
        call_id = next(self._call_ids)
        pending = self._pending[call_id] = _PendingCall()
        arrays: list[np.ndarray] = []
        encoded = encode(request, arrays)
        child.send({"id": call_id, "language": language(), "request": encoded}, arrays)
        message, results = self._wait_for(child, pending, progress)
        del self._pending[call_id]
        if "missing" in message:
            raise MissingPackage(message["error"], *message["missing"])
        if "error" in message:
            raise LandsightError(message["error"])
        return decode(message["reply"], results)

    def _wait_for(self, child: Child, pending: _PendingCall, progress: Progress) -> tuple[Message, list[np.ndarray]]:
        while True:
            # Asked before waiting, so that a reply sent just before the child ended still counts.
            alive = not self._ended.is_set()
            done = wait([pending.outcome], POLL_SECONDS).done
            while pending.events:
                event = pending.events.popleft()
                getattr(progress, event["event"])(event["value"])
            if done:
                return pending.outcome.result()
            progress.check()
            if not alive:
                raise ChildStopped(
                    tr(
                        "The {title} process stopped unexpectedly; QGIS is unaffected. {last_words}\nTry DEVICE=cpu "
                        "or a smaller tile or batch, and run Landsight > Check environment.",
                        title=self._title,
                        last_words=child.last_words(),
                    )
                )

    def _read(self, child: Child) -> None:
        """Hands each line from the child to its call, until the child ends."""
        try:
            while received := child.receive():
                message, _ = received
                pending = self._pending[message["id"]]
                if "event" in message:
                    pending.events.append(message)
                else:
                    pending.outcome.set_result(received)
        finally:
            self._ended.set()


@dataclass(frozen=True)
class Handler(Generic[ReplyT]):
    """Pairs a type of request with the function that answers it, so that mypy checks the type of the reply."""

    request_type: type[Request[ReplyT]]
    answer: Callable[[Any, Progress], ReplyT]


def serve(requests: IO[bytes], replies: IO[bytes], *handlers: Handler) -> None:
    """The child's side: answers requests. It ends as soon as the parent does, even in the middle of a request."""
    answers = {handler.request_type: handler.answer for handler in handlers}
    sending = threading.Lock()

    def handle(message: Message, arrays: list[np.ndarray]) -> None:
        def send(content: Message, results: Sequence[np.ndarray] = ()) -> None:
            with sending:
                write_message(replies, content | {"id": message["id"]}, results)

        try:
            request = decode(message["request"], arrays)
            reply = answers[type(request)](request, _progress_sent_by(send))
            results: list[np.ndarray] = []
            encoded = encode(reply, results)
            send({"reply": encoded}, results)
        except MissingPackage as error:
            send({"error": str(error), "missing": [error.package, error.for_training]})
        except LandsightError as error:
            send({"error": str(error)})
        except Exception as error:
            traceback.print_exc()
            send({"error": f"{type(error).__name__}: {error}"})

    executor = ThreadPoolExecutor(LANES)
    while received := read_message(requests):
        message, arrays = received
        if message["language"] != language():
            use_language(message["language"])
        executor.submit(handle, message, arrays)
    os._exit(0)


def _progress_sent_by(send: Callable[[Message], None]) -> Progress:
    """A Progress that sends each report to the parent, as an event named after the callback that is to get it."""

    def report(event: str, value: object) -> None:
        send({"event": event, "value": value})

    return Progress(
        info=partial(report, "info"),
        warn=partial(report, "warn"),
        status=partial(report, "status"),
        on_fraction=partial(report, "on_fraction"),
    )
