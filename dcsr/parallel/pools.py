"""The lifetime of joblib's worker processes."""

import os
import signal
import threading
import time


def serve_only_this_parent() -> None:
    """As an `initializer`. A killed job's workers would else write beside the resumed one's."""
    # On Ctrl-C the parent stops its workers, which would each print a traceback.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
