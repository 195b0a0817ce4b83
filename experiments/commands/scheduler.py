"""The option `--scheduler`."""

from contextlib import AbstractContextManager, nullcontext
from typing import Annotated

from cyclopts import Parameter

import dcsr

SCHEDULER_HELP = "A Dask scheduler's address, tcp://HOST:PORT, to work on its cluster."
Scheduler = Annotated[str | None, Parameter(help=SCHEDULER_HELP)]


def on_scheduler(address: Scheduler) -> AbstractContextManager[None]:
    """Without an address, nothing is even imported."""
    return nullcontext() if address is None else dcsr.on_cluster(address)
