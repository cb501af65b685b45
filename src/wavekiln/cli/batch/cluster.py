"""Spreads tasks over a Dask cluster, whose workers see the same files under the same paths."""

import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import wavekiln
from wavekiln.cli.batch.planning import Task
from wavekiln.cli.batch.work import Job, Order, perform
from wavekiln.cli.file_runs import Outcome
from wavekiln.cli.surroundings import SurroundingsError
from wavekiln.cli.text import warn
from wavekiln.errors import Error, install_hint

CONNECT_SECONDS = 10
LOOK_SECONDS = 1  # between a worker's looks at whether the run still lasts


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A Dask client."""
    try:
        from distributed import Client
    except ImportError:
        raise SurroundingsError(f"--scheduler needs Dask; {install_hint('cluster')}") from None
    silenced = logging.root.manager.disable
    logging.disable()  # Dask logs tracebacks of what is reported here anyway
    try:
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError, TypeError) as error:
            raise SurroundingsError(f"cannot reach the scheduler {address}: {error}") from error
        with client:
            if not client.nthreads():  # type: ignore[no-untyped-call]
                warn(f"the scheduler {address} has no workers yet; waiting for one")
            _check_scheduler(client, address)
            yield client
    finally:
        logging.disable(silenced)


def _check_scheduler(client: Any, address: str) -> None:
    """Dask's scheduler unpickles every task, so it needs this package as the workers do."""
    if not client.run_on_scheduler(_has_package()):
        raise SurroundingsError(
            f"the scheduler {address} cannot import Wavekiln; install this release beside the "
            "scheduler, as beside each worker"
        )


def _has_package() -> Callable[[], bool]:
    # A nested function travels as code, which the other side can run without this module.
    def check() -> bool:
        from importlib.util import find_spec

        return find_spec("wavekiln") is not None

    return check


def on_cluster(
    job: Job, orders: Sequence[Order], client: Any
) -> Generator[tuple[int, Outcome], None, None]:
    """Yields each order's place and outcome. Dask hands a lost worker's tasks to another."""
    from distributed import as_completed

    flags = replace(job.flags, then=[path.absolute() for path in job.flags.then or ()])
    job, places = replace(job, marker=job.marker.absolute(), flags=flags), {}
    for place, order in enumerate(orders):
        task = Task(*(path.absolute() for path in vars(order.task).values()))
        work = partial(_perform_remotely, wavekiln.__version__, job, replace(order, task=task))
        places[client.submit(work, key=f"wavekiln-{job.marker.name}-{place}")] = place
    for future in as_completed(places, loop=client.loop):  # type: ignore[no-untyped-call]
        place = places.pop(future)
        try:
            outcome = future.result()
        except (CancelledError, OSError) as error:
            raise SurroundingsError(
                "the scheduler was lost; run the same command again to go on"
            ) from error
        except Exception as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            outcome = Outcome("failed", f"{orders[place].task.source}: no worker ran it ({cause})")
        future.release()
        yield place, outcome


def _perform_remotely(version: str, job: Job, order: Order) -> Outcome:
    if version != wavekiln.__version__:
        return Outcome("failed", f"a worker has Wavekiln {wavekiln.__version__}, not {version}")
    if not job.marker.exists():
        folder = job.marker.parents[1]
        return Outcome("failed", f"a worker does not see {folder}; all need the same files")
    looked = time.monotonic()

    def progress(share: float) -> None:
        nonlocal looked
        if time.monotonic() - looked > LOOK_SECONDS:
            looked = time.monotonic()
            if not job.marker.exists():
                raise Error("interrupted")

    return perform(job, order, progress)
