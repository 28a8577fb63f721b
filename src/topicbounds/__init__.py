"""The range of a number computed from a topic model, with witnesses anyone can check.

The names in ``__init__.pyi`` are the public interface. They load on first use, so that the
command line answers before NumPy has been imported.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
