"""Does a language model's report about its own state track what was done to its activations?

The names in `__init__.pyi` are the public interface; the modules behind them are not. Each is imported on
first use, so that `import selfprobe` is quick and reading a cube needs no torch.
"""

import lazy_loader

from selfprobe.analysis import accessor as _accessor  # noqa: F401 (it registers `cube.selfprobe`)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
