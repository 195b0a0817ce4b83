"""Dimensionally constrained symbolic regression."""

import lazy_loader

from dcsr.tables.stored.moved_names import register_former_modules

register_former_modules(__name__)

# The public names stand in __init__.pyi; each loads on first use, so commands start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
