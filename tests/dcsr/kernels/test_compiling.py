import numba
import numpy as np

from dcsr.kernels import compiling


@compiling.summing
def total(values, start):
    """It calls itself, so that it cannot be inlined away."""
    if start >= len(values):
        return 0.0
    return np.sin(values[start] + total(values, start + 1))


def test_a_kernel_shares_no_helper_with_code_that_was_loaded_earlier():
    def definitions(**options):
        caller = numba.njit(**options)(lambda values: total(values, len(values) - 2))
        assert caller(np.ones(2)) == np.sin(1 + np.sin(1))
        lines = caller.inspect_llvm(caller.signatures[0]).splitlines()
        return {line.split()[1] for line in lines if line.startswith("define") and "5total" in line}

    assert definitions() == {"linkonce_odr"}
    assert definitions(pipeline_class=compiling._KernelCompiler) == {"internal"}
