"""A program that runs timed fits with whichever dcsr it can import, so also with an older one.

It takes a file with a pickled list of `side_by_side` fits, and puts their results in its place.
It may use only what release 0.3.0 has.
"""

import pickle
import sys
import time
from pathlib import Path
from typing import Any

import dcsr


def _result(fit: dict[str, Any], seconds: float, by_processor: bool) -> tuple[Any, float]:
    """The predictions for the held-out events, and the time that the fit took."""
    model = getattr(dcsr, fit["estimator"])(**fit["options"])
    clock = time.process_time if by_processor else time.perf_counter
    start = clock()
    if by_processor:
        model.set_params(n_jobs=1, generations=2**40, callback=lambda _: clock() - start >= seconds)
    else:
        model.set_params(n_jobs=2, max_time=seconds)
    model.fit(*fit["training"])
    spent = clock() - start
    if hasattr(model, "predict_proba"):
        return model.predict_proba(fit["test"])[:, 1], spent
    return model.predict(fit["test"]), spent


if __name__ == "__main__":
    path = Path(sys.argv[1])
    checkout, fits, seconds, by_processor = pickle.loads(path.read_bytes())
    if not Path(dcsr.__file__).is_relative_to(checkout):
        sys.exit(f"dcsr was imported from {dcsr.__file__}, and not from {checkout}")
    # Compiling and importing are no part of a search's time.
    _result(fits[0], 1e-3, by_processor=True)
    path.write_bytes(pickle.dumps([_result(fit, seconds, by_processor) for fit in fits]))
