"""Torch modules, which plug together. Each loads on first use, so `architectures` imports without torch.

Every 2D network maps images ``(batch, channels, rows, columns)`` of any size to a list of logit maps.
The first has the size of the input. Deep supervision adds coarser ones, in training mode only.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
