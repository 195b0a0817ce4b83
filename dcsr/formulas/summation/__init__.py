"""The values of reductions over lists, for the search and for `Formula` alike.

Importing this loads numba, so it is imported only where lists are used.
"""

from dcsr.formulas.summation.evaluation import Summation
from dcsr.formulas.summation.translation import parameters_of

__all__ = ["Summation", "parameters_of"]
