"""The `dcsr` command, which reports errors as one line.

This module imports little, since a Ctrl-C that comes before `main` runs gives a traceback.
"""

import os
import sys
from collections.abc import Sequence

from dcsr import own_process
from experiments.commands import stopping


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. `DCSR_TRACEBACK=1` shows where an error arose."""
    # Untouched, this takes only addresses. Freeing it leaves room to report a lack of memory.
    reserve = bytes(16 << 20)
    try:
        if arguments is None:
            stopping.handle_interrupts()
            own_process.prepare()
        _dispatch(arguments)
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants; Python would complain again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Exception, KeyboardInterrupt) as error:
        del reserve
        if stopping.is_interrupt(error):
            print("interrupted", file=sys.stderr)
            return 130
        if os.environ.get("DCSR_TRACEBACK") or not (message := _message(error)):
            raise
        print("error:", " ".join(message.split()), file=sys.stderr)
        return 2
    finally:
        if arguments is None:
            stopping.end_at_next_interrupt()
    return 0


def _dispatch(arguments: Sequence[str] | None) -> None:
    from cyclopts import CycloptsError

    from dcsr.tables.wording import worded_by
    from experiments.commands.dispatch import app
    from experiments.commands.shadowing import prefer_own_libraries
    from experiments.wording import as_flag

    prefer_own_libraries()
    try:
        with worded_by(as_flag):
            app(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        raise ValueError(str(error)) from error


def _message(error: BaseException) -> str | None:
    """What to tell the user, or None for a fault in dcsr, whose traceback is needed."""
    if shortage := stopping.memory_shortage(error):
        return shortage
    if not isinstance(error, ValueError | OSError | ImportError):
        return None
    # Cyclopts says only that a command cannot be imported, and not which package is at fault.
    is_wrapped = isinstance(error, ImportError) and isinstance(error.__cause__, ImportError)
    return str(error.__cause__ if is_wrapped else error) or type(error).__name__
