from .opening import open_image, open_mask
from .saving import save_mask

__all__ = ["open_image", "open_mask", "save_mask"]
