"""An existing Dask cluster."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ivfml.errors import WorkspaceError
from ivfml.operations.code import code_version
from ivfml.tasks import workers
from ivfml.workspace.store import UnavailableError

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS, WORKER_SECONDS = 20, 60


@contextmanager
def connected(address: str) -> Iterator["Client"]:
    """To a cluster that has a worker: work sent to one with none would wait for ever."""
    import distributed

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise WorkspaceError(
            f"Dask's scheduler does not answer ({type(error).__name__}). Check dask_address and, for tls://, the "
            "certificates in Dask's settings."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise WorkspaceError("The Dask cluster has no worker. Start one, or unset dask_address.") from None
        yield client


def count_workers(address: str) -> int:
    """They must all run this release."""
    with connected(address) as client:
        releases = client.run(code_version, on_error="return")
    if set(map(str, releases.values())) != {code_version()}:
        raise WorkspaceError(f"Not every Dask worker has ivfml {code_version()}. Install the same release.")
    return len(releases)


class Relay:
    """Stands in for the local pool. A Prefect task on another machine could not reach an embedded Prefect server, so
    the task stays here and only its order goes to Dask."""

    def __init__(self, client: "Client") -> None:
        self._client = client
        self.size: int = sum(client.nthreads().values())

    def run(self, step: workers.Step, order: object) -> Any:
        from distributed import KilledWorker

        try:
            return self._client.submit(workers.run, step, order, pure=False).result()
        except (KilledWorker, CancelledError, OSError) as error:
            raise UnavailableError(f"Dask lost the work ({type(error).__name__}).") from None

    def close(self) -> None:
        self._client.close()
