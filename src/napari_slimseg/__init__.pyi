from .errors import SlimSegError as SlimSegError
from .formats import open_image as open_image
from .formats import open_mask as open_mask
from .formats import save_mask as save_mask
from .images import Mask as Mask
from .inference.segmenting import segment as segment
from .models.store import load_model as load_model
from .training.fine_tuning import fine_tune as fine_tune
