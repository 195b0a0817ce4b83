"""The option `--scheduler`."""

from contextlib import AbstractContextManager, nullcontext
from typing import Annotated

from cyclopts import Parameter

import dcsr

Scheduler = Annotated[
    str | None,
    Parameter(help="A Dask scheduler's address, tcp://HOST:PORT, to work on its cluster."),
]


def on_scheduler(address: Scheduler) -> AbstractContextManager[None]:
    """Without an address, nothing is even imported."""
    return nullcontext() if address is None else dcsr.on_cluster(address)
