"""Files and meshes to arrays: images, labels, CAD, rendering and the input pipeline."""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, which keeps `--help` quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
