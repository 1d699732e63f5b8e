from .api.analysis import measure as measure
from .api.analysis import score as score
from .api.exporting import export_model as export_model
from .api.prompting import segment_at as segment_at
from .api.segmenting import probabilities as probabilities
from .api.segmenting import segment as segment
from .api.studies import export_study as export_study
from .api.studies import measure_study as measure_study
from .api.teaching import fine_tune as fine_tune
from .api.teaching import train as train
from .errors import SlimSegError as SlimSegError
from .errors import UnsuitableImageError as UnsuitableImageError
from .formats import open_image as open_image
from .formats import open_mask as open_mask
from .formats import save_mask as save_mask
from .formats.in_memory import as_image as as_image
from .formats.in_memory import as_mask as as_mask
from .formats.in_memory import convert_like as convert_like
from .images import Mask as Mask
from .images import Photo as Photo
from .images import Scan as Scan
from .models.store import load_model as load_model

__version__: str
