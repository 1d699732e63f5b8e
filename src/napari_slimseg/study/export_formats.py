"""What a study can be exported as. Apart from the exports, so that the command's help loads nothing large."""

from napari_slimseg.formats.table import mask_formats

MASK_FORMATS = {entry.name: entry for entry in (*mask_formats("scan"), *mask_formats("photo"))}
# "masks" is the usual format for each kind of image.
EXPORT_FORMATS = ("masks", *MASK_FORMATS, "nnunet", "tables", "report")
# Those that hold figures and no masks, and can give two raters' agreement.
COMPARING_FORMATS = ("tables", "report")
