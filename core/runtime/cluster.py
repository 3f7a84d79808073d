"""Runs the engine's window functions on a dask.distributed cluster. Dask is imported only here, on use."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..errors import LandsightError
from ..language import language, tr, translatable, use_language
from ..package import version
from .engine import Workers

CONNECT_SECONDS = 5
_INSTALL = translatable("Install this Landsight's wheel on every worker, and restart them.")


@dataclass(frozen=True)
class Cluster(Workers):
    """The workers of a Dask cluster, with the client that reaches them."""

    client: Any

    def on_each_worker(self, function: Callable[..., Any], *arguments: object) -> dict[str, Any]:
        """Calls a function once on every worker. Returns each result, or exception, by the worker's address."""
        return dict(self.client.run(function, *arguments, on_error="return"))

    def require_on_each_worker(self, function: Callable[..., Any], *arguments: object) -> None:
        """Calls a function that checks the inputs on every worker, and names the first worker where it fails."""
        for address, answer in self.on_each_worker(function, *arguments).items():
            if isinstance(answer, BaseException):
                raise LandsightError(
                    tr(
                        "The worker {address} cannot read an input: {answer} Workers need the same files at the same "
                        "paths.",
                        address=address,
                        answer=answer,
                    )
                )


@contextmanager
def connect(address: str) -> Iterator[Cluster | None]:
    """Yields the cluster at an address, once every worker is known to run this Landsight, or None for no address."""
    if not address.strip():
        yield None
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise LandsightError(
            tr(
                "SCHEDULER needs the Python package dask[distributed] in QGIS, in the version that the cluster runs. "
                "Install it (see docs/cluster.md), or leave SCHEDULER empty."
            )
        ) from None
    try:
        client = Client(address.strip(), timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise LandsightError(
            tr(
                "Cannot reach a Dask scheduler at {address}: {error}. Start one with 'dask scheduler', and give the "
                "address that it prints, such as tcp://host:8786.",
                address=address,
                error=error,
            )
        ) from None
    with client:
        threads = client.nthreads()
        if not threads:
            raise LandsightError(
                tr(
                    "The scheduler at {address} has no workers. Start some with 'dask worker {address}'.",
                    address=address,
                )
            )
        cluster = Cluster(executor=client.get_executor(pure=False), slots=sum(threads.values()), client=client)
        _require_same_version(cluster)
        cluster.on_each_worker(use_language, language())
        try:
            yield cluster
        except KilledWorker as error:
            raise LandsightError(
                tr("Workers kept dying on one window; give them more memory. {error}", error=error)
            ) from None


def _require_same_version(cluster: Cluster) -> None:
    """Refuses a cluster in which any worker lacks Landsight or has another version of it."""
    try:
        versions = cluster.on_each_worker(worker_version)
    except Exception as error:
        raise LandsightError(
            tr("A worker cannot run Landsight: {error}. {remedy}", error=error, remedy=tr(_INSTALL))
        ) from None
    for address, answer in versions.items():
        if isinstance(answer, BaseException):
            raise LandsightError(
                tr(
                    "The worker {address} cannot run Landsight: {answer}. {remedy}",
                    address=address,
                    answer=answer,
                    remedy=tr(_INSTALL),
                )
            )
        if answer != version():
            raise LandsightError(
                tr(
                    "The worker {address} has Landsight {answer}, but this is {version}. {remedy}",
                    address=address,
                    answer=answer,
                    version=version(),
                    remedy=tr(_INSTALL),
                )
            )


def worker_threads() -> int:
    """The number of threads of the worker on which this is called."""
    from distributed import get_worker

    return int(get_worker().state.nthreads)


def worker_version() -> str:
    """Landsight's version on the worker on which this is called."""
    return version()
