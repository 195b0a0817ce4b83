"""Events in, named columns with units out."""

import lazy_loader

# The public names stand in __init__.pyi; each loads on first use, so commands start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
