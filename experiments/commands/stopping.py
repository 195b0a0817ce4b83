"""Ctrl-C and lack of memory, which can strike anywhere and which libraries often disguise."""

import os
import signal
import sys
from collections.abc import Iterator
from multiprocessing.process import BaseProcess, active_children
from types import FrameType

_RETRY_SECONDS = 0.02
# What the C library, the dynamic loader, Arrow, Zstandard and threads say instead of MemoryError.
_NO_MEMORY = (
    "cannot allocate memory",
    "failed to map segment",
    "cannot map zero-fill pages",
    "bad_alloc",
    "not enough memory",
    "failed to launch worker thread",
    "can't start new thread",
)
_WAY_OUT = "use fewer events, columns or --jobs, or allow the job more memory"


def handle_interrupts() -> None:
    """Have Ctrl-C raise `KeyboardInterrupt` only where it can be caught.

    A library that is interrupted while it is imported may print a traceback, crash or carry on.
    So the command then ends on the spot if it has nothing to tidy up, and otherwise waits for the
    import to end or for a second Ctrl-C. An interrupt that Python drops, as it does in a destructor
    or in a callback from compiled code, is sent again.
    """

    def interrupt(number: int, frame: FrameType | None) -> None:
        while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
            frame = frame.f_back
        is_repeated = signal.setitimer(signal.ITIMER_REAL, 0)[0] > 0
        if frame is None or is_repeated:
            raise KeyboardInterrupt
        if not _has_begun_work():
            print("interrupted", file=sys.stderr, flush=True)
            os._exit(130)
        signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS)

    def dropped(details: "sys.UnraisableHookArgs") -> None:
        if isinstance(details.exc_value, KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS)
        elif not isinstance(details.exc_value, MemoryError):
            sys.__unraisablehook__(details)

    # A job that was started with Ctrl-C switched off keeps it so, and Windows has no such timer.
    is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if is_default and hasattr(signal, "setitimer"):
        signal.signal(signal.SIGINT, interrupt)
        signal.signal(signal.SIGALRM, interrupt)
        sys.unraisablehook = dropped
        _shield_workers()


def _shield_workers() -> None:
    """Start workers with Ctrl-C blocked, since the command stops them itself.

    A terminal sends it to them as well. Their initializer runs too late for those that are still
    importing, each of which would print a traceback.
    """
    start = BaseProcess.start

    def start_shielded(process: BaseProcess) -> None:
        from multiprocessing.resource_tracker import ensure_running

        # Left to `start`, this would unblock the signal again.
        ensure_running()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            start(process)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    BaseProcess.start = start_shielded  # type: ignore[method-assign, assignment]


def end_at_next_interrupt() -> None:
    """For the time after a command, in which Python shuts down and would print a traceback."""
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_REAL, 0)


def is_interrupt(error: BaseException) -> bool:
    return any(isinstance(cause, KeyboardInterrupt) for cause in _causes(error))


def memory_shortage(error: BaseException) -> str | None:
    """A message for the user, if lack of memory lies behind this error."""
    for cause in _causes(error):
        if isinstance(cause, MemoryError) or any(it in str(cause).lower() for it in _NO_MEMORY):
            return f"out of memory; {_WAY_OUT}"
        # By name, since importing joblib may be more than the memory allows.
        if type(cause).__name__ == "TerminatedWorkerError":
            return f"a worker process was killed, most likely for lack of memory; {_WAY_OUT}"
    return None


def _has_begun_work() -> bool:
    """Whether an output or a scratch folder may be held, or a worker be running."""
    is_holding = "filelock" in sys.modules or "experiments.commands.running" in sys.modules
    return is_holding or bool(active_children())


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
