"""Runs in PySR's own environment: a line of JSON in, a fit, and a marked line of JSON out."""

import json
import os
import time

MARK = "dcsr-answer "


def serve() -> None:
    import numpy as np
    from pysr import PySRRegressor

    # Julia would take over standard input, to watch for the key that stops a search.
    requests = os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for line in requests:
        request = json.loads(line)
        model = PySRRegressor(**request["options"])
        X, y = np.array(request["X"]), np.array(request["y"])
        began = time.process_time()
        model.fit(X, y)
        seconds = time.process_time() - began
        front = model.equations_[["equation", "complexity"]].to_numpy().tolist()
        print("\n" + MARK + json.dumps({"seconds": seconds, "front": front}), flush=True)


if __name__ == "__main__":
    serve()
