"""A Dask cluster as the place where parallel work goes."""

import hashlib
import logging
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.metadata import version
from typing import Any
from uuid import uuid4

import cloudpickle
import numpy as np
from joblib import ParallelBackendBase, parallel_config
from joblib.parallel import SequentialBackend, get_active_backend
from threadpoolctl import threadpool_limits

from dcsr.extras import require_extra

CONNECTION_SECONDS = 5
# A batch system's workers come and go, so tasks wait at the scheduler rather than here.
_TASKS_AT_ONCE = 1024
_LEAST_SHARED_BYTES = 2048
_IDLE_BYTES = 1 << 29


@contextmanager
def on_cluster(scheduler: Any) -> Iterator[None]:
    """Send parallel work to a Dask cluster: a scheduler's address, or a `distributed.Client`.

    That is the islands of a search, the runs of `repeat`, and whatever else uses joblib with more
    than one job. No result depends on it. With None, work stays on this machine.
    """
    with ExitStack() as stack:
        if scheduler is not None:
            is_address = isinstance(scheduler, str)
            client = stack.enter_context(_connected(scheduler)) if is_address else scheduler
            if not hasattr(client, "nthreads"):
                raise ValueError(f"a scheduler is an address or a Dask Client, not {scheduler!r}")
            if client.status != "running":
                raise ConnectionError(f"the Dask client is {client.status}")
            if not client.nthreads():
                logging.getLogger(__name__).warning("The Dask scheduler has no workers yet.")
            stack.enter_context(parallel_config(backend=Cluster(client)))
        yield


def active_cluster() -> "Cluster | None":
    """The one that `on_cluster`, or joblib's own Dask backend, has set in this thread."""
    backend, _ = get_active_backend()
    if isinstance(backend, Cluster):
        return backend
    return Cluster(backend.client) if hasattr(backend, "client") else None


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    require_extra("dask", "a scheduler", "distributed")
    from distributed import Client

    if not address.rpartition(":")[2].isdecimal():
        raise ValueError(f"a scheduler's address looks like tcp://HOST:8786, not {address!r}")
    try:
        client = Client(address, timeout=CONNECTION_SECONDS, set_as_default=False)
    except TypeError as error:  # Dask's answer to a tls:// address without certificates.
        raise ValueError(f"Dask cannot connect to {address}: {error}") from error
    except OSError as error:
        raise ConnectionError(
            f"no Dask scheduler answered at {address} within {CONNECTION_SECONDS} s; check the "
            "address, or leave the scheduler out to work on this machine"
        ) from error
    try:
        yield client
    finally:
        # If the scheduler is lost, the client would log pages about its attempts to reconnect.
        logger = logging.getLogger("distributed.client")
        was_disabled, logger.disabled = logger.disabled, True
        try:
            client.close()
        finally:
            logger.disabled = was_disabled


class Cluster(ParallelBackendBase):
    """A joblib backend that sends each array once, wherever in a task it lies.

    joblib's own for Dask resends the arrays inside objects and closures with every task, and
    loses those that it has scattered when a worker dies.
    """

    supports_retrieve_callback = True
    default_n_jobs = -1

    def __init__(self, client: Any) -> None:
        super().__init__(nesting_level=0)
        self.client = client
        self._pending: set[Any] = set()
        # Sizes and futures by digest, the most recently used last.
        self._shared: dict[bytes, tuple[int, Any]] = {}
        # Within one parallel call, memory is hashed once. Its view keeps the address taken.
        self._hashed: dict[tuple[int, int], tuple[memoryview, bytes]] = {}

    def start(self, job: Callable[[], Any], **options: Any) -> Any:
        """The future of a call on a worker. `options` are those of `Client.submit`."""
        import dask

        arrays = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < _LEAST_SHARED_BYTES:
                return True
            arrays.append(self._share(buffer.raw()))
            return False

        if self.client.status != "running":
            raise _lost_scheduler()
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            try:
                pickled = cloudpickle.dumps(job, protocol=5, buffer_callback=stays_inside)
            except (TypeError, pickle.PicklingError) as error:
                raise ValueError(f"the work cannot be sent to the cluster: {error}") from error
            key = f"dcsr-{uuid4().hex}"
            return self.client.submit(_run, _release(), pickled, *arrays, key=key, **options)

    def _share(self, memory: memoryview) -> Any:
        place = np.frombuffer(memory, np.uint8).ctypes.data, memory.nbytes
        if place not in self._hashed:
            self._hashed[place] = memory, hashlib.sha256(memory).digest()
        _, digest = self._hashed[place]
        if digest not in self._shared:
            # As the result of a task, and not scattered, it outlives the workers that hold it.
            future = self.client.submit(bytes, memory.tobytes(), key=f"dcsr-data-{uuid4().hex}")
            self._shared[digest] = memory.nbytes, future
        self._shared[digest] = self._shared.pop(digest)
        return self._shared[digest][1]

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        return _TASKS_AT_ONCE if n_jobs is None or n_jobs < 0 else n_jobs

    def get_nested_backend(self) -> tuple[Any, None]:
        return SequentialBackend(nesting_level=1), None

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Any:
        try:
            future = self.start(func)
        except (ValueError, OSError) as error:
            # joblib also submits from its callbacks, where an exception would leave it waiting.
            callback(error)
            return None
        self._pending.add(future)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Any) -> Any:
        from distributed import KilledWorker

        if isinstance(out, Exception):
            raise out
        try:
            return out.result()
        except CancelledError as error:
            raise _lost_scheduler() from error
        except KilledWorker as error:
            raise ChildProcessError(
                "several workers died while they held the same task; they may need more memory. If "
                "their batch jobs ended, raise Dask's distributed.scheduler.allowed-failures"
            ) from error
        finally:
            self._pending.discard(out)
            out.release()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        pending, self._pending = list(self._pending), set()
        if self.client.status == "running":
            self.client.cancel(pending)

    def stop_call(self) -> None:
        """Let go of the oldest arrays that this call has not used, once they are many."""
        used = {digest for _, digest in self._hashed.values()}
        self._hashed, idle = {}, 0
        for digest, (size, _) in reversed(list(self._shared.items())):
            idle += size * (digest not in used)
            if idle > _IDLE_BYTES and digest not in used:
                del self._shared[digest]


def _lost_scheduler() -> ConnectionError:
    return ConnectionError("the connection to the Dask scheduler was lost")


@cache
def _release() -> str:
    return version("dcsr")


def _run(release: str, pickled: bytes, *arrays: bytes) -> Any:
    if release != _release():
        raise ValueError(f"a worker has dcsr {_release()}, but this machine has {release}")
    # BLAS sums in an order that depends on its number of threads.
    with threadpool_limits(1, user_api="blas"):
        try:
            job = pickle.loads(pickled, buffers=arrays)
        except (ImportError, AttributeError) as error:
            raise ImportError(
                f"a worker cannot load its task: {error}. It needs this machine's packages; if a "
                "file in its working folder hides one, start it with PYTHONSAFEPATH=1"
            ) from error
        return job()
