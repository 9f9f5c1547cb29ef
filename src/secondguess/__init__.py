"""Is the error in the measurement or in the model?"""

import lazy_loader

# The names in __init__.pyi are imported on first use, so the Snakefile and `--help` skip torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
