"""An existing Dask cluster."""

import logging

from ivfml.errors import WorkspaceError
from ivfml.operations.code import code_version

CONNECT_SECONDS, WORKER_SECONDS = 20, 60


def require_workers(address: str, *, check_release: bool = False) -> int:
    """How many it has. Work sent to a cluster with none would wait for ever."""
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
        if check_release and set(map(str, client.run(code_version, on_error="return").values())) != {code_version()}:
            raise WorkspaceError(f"Not every Dask worker has ivfml {code_version()}. Install the same release.")
        return len(client.nthreads())
