"""The one table of file formats. Dialogs, help texts and the manifest's test follow from it.

To add a format, write its module and give it a record here. A module loads when its format is first used.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_slimseg.images.image import Kind

_SNIFFED_BYTES = 1024
_GZIP = 16 + zlib.MAX_WBITS
# Files that a person would take for an image or an archive, and that we must therefore name though we cannot read them.
_UNREAD = {
    "archive": "tar tgz gz bz2 xz zst 7z rar iso mrb",
    "image": "gif jp2 j2k jxl psd ppm pgm tga exr dng cr2 cr3 nef arw orf raf rw2 raw zraw img "
    "mgz mgh mnc gipl vtk vti par nd2 czi lif svs ndpi npy h5 hdf5",
}
_UNREAD_KINDS = {f".{suffix}": kind for kind, suffixes in _UNREAD.items() for suffix in suffixes.split()}


@dataclass(frozen=True)
class Format:
    """A kind of file, and the functions that read and write it.

    Attributes
    ----------
    name
        For ``--format``.
    title
        For people.
    kind
        Of the images that it holds, or whose masks it holds.
    endings
        In lower case. We write the first.
    reader
        ``(path) -> Volume | Photo``. DICOM's and zip's take a series, which may be many files.
    mask_reader
        ``(path, Target) -> Volume | Mask``, where a mask is not simply what `reader` gives.
    writer
        ``(mask, path) -> {path: function that fills a stream}``.
    sniff
        Whether a file of any other ending is of this format, by its first bytes.
    parts
        ``(path) -> (header without file names, data files)``, where the voxels may lie in other files.
    """

    name: str
    title: str
    kind: "Kind"
    endings: tuple[str, ...]
    reader: Callable[..., Any] | None = None
    mask_reader: Callable[..., Any] | None = None
    writer: Callable[..., Any] | None = None
    sniff: Callable[[bytes], bool] | None = None
    parts: Callable[[Path], tuple[bytes, list[Path]]] | None = None

    @property
    def ending(self) -> str:
        return self.endings[0]


def _call(function: str, *arguments: object) -> Any:
    return resolve_name(f"napari_slimseg.formats.{function}")(*arguments)


def _lazy(function: str) -> Callable[..., Any]:
    return partial(_call, function)


def _starts_with(signature: bytes, start: bytes) -> bool:
    return start.startswith(signature)


def _is_dicom(start: bytes) -> bool:
    """Without its preamble, a file starts with a tag of group 2 or 8."""
    return start[128:132] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00")


def _is_nifti(start: bytes) -> bool:
    """Browsers save a second download as ``ct.nii (1).gz``."""
    with suppress(zlib.error):
        start = zlib.decompressobj(_GZIP).decompress(start, _SNIFFED_BYTES)
    return start[344:348] == b"n+1\0" or start[4:8] == b"n+2\0"


def _picture(name: str, title: str, *endings: str, signature: bytes = b"", writer: str = "") -> Format:
    return Format(
        name,
        title,
        "photo",
        endings,
        reader=_lazy("photo:read"),
        mask_reader=_lazy("photo:read_mask"),
        writer=_lazy(writer) if writer else None,
        sniff=partial(_starts_with, signature) if signature else None,
    )


NIFTI = Format(
    "nifti", "NIfTI", "scan", (".nii.gz", ".nii"), _lazy("nifti:read"), writer=_lazy("nifti:writers"), sniff=_is_nifti
)
DICOM = Format(
    "dicom",
    "DICOM",
    "scan",
    (".dcm", ".dicom", ".ima"),
    reader=_lazy("dicom.stack:read_series"),
    mask_reader=_lazy("dicom.masks:read"),
    sniff=_is_dicom,
)
ZIP = Format("zip", "zipped DICOM", "scan", (".zip",), reader=DICOM.reader)

FORMATS = (
    NIFTI,
    Format(
        "nrrd",
        "NRRD",
        "scan",
        (".seg.nrrd", ".nrrd", ".nhdr"),
        reader=_lazy("nrrd:read"),
        writer=_lazy("nrrd:writers"),
        parts=_lazy("nrrd:parts"),
    ),
    Format("metaimage", "MetaImage", "scan", (".mha", ".mhd"), _lazy("metaimage:read"), parts=_lazy("metaimage:parts")),
    Format("analyze", "Analyze", "scan", (".hdr", ".hdr.gz"), _lazy("nifti:read_pair"), parts=_lazy("nifti:parts")),
    DICOM,
    ZIP,
    Format("dicom-seg", "DICOM SEG", "scan", (".dcm",), writer=_lazy("dicom.seg:writers")),
    Format("rtstruct", "DICOM RTSTRUCT", "scan", (".rtstruct.dcm",), writer=_lazy("dicom.rtstruct:writers")),
    Format("stl", "STL", "scan", (".stl",), writer=_lazy("stl:writers")),
    _picture("jpeg", "JPEG", ".jpg", ".jpeg", ".jpe", ".jfif", signature=b"\xff\xd8\xff"),
    _picture("png", "PNG", ".png", signature=b"\x89PNG\r\n", writer="photo:writers"),
    _picture("bmp", "BMP", ".bmp"),
    _picture("tiff", "TIFF", ".tif", ".tiff"),
    _picture("webp", "WebP", ".webp"),
    _picture("avif", "AVIF", ".avif"),
    _picture("heic", "HEIC", ".heic", ".heif", ".hif"),
    Format("labelme", "labelme", "photo", (".json",), mask_reader=_lazy("annotations:read")),
    Format(
        "coco",
        "COCO",
        "photo",
        (".coco.json",),
        mask_reader=_lazy("annotations:read"),
        writer=_lazy("annotations:writers"),
    ),
)

_READ = {ending: entry for entry in FORMATS if entry.reader or entry.mask_reader for ending in entry.endings}
_ENDINGS = {ending for entry in FORMATS for ending in entry.endings}


def mask_formats(kind: "Kind") -> list[Format]:
    """The formats in which we write the mask of a "scan" or a "photo", the default first."""
    return [entry for entry in FORMATS if entry.writer and entry.kind == kind]


def image_endings() -> list[str]:
    """Every ending of a file that may hold an image. DICOM files may also have any other, or none."""
    return [ending for ending, entry in _READ.items() if entry.reader and ending != ".seg.nrrd"]


def mask_endings() -> list[str]:
    """Every ending of a file that may hold a mask."""
    return [ending for ending, entry in _READ.items() if entry is not ZIP]


def image_titles() -> str:
    """The formats of images, as a phrase."""
    *titles, last = (entry.title for entry in FORMATS if entry.reader)
    return f"{', '.join(titles)} or {last}"


def ending(path: Path) -> str:
    """The longest ending in the table that a name has, in lower case; or else an empty text."""
    suffixes = path.name.lower().split(".")[1:]
    double, single = "." + ".".join(suffixes[-2:]), "." + "".join(suffixes[-1:])
    if double in _ENDINGS:
        return double
    return single if single in _ENDINGS else ""


def format_by_name(path: Path) -> Format | None:
    """The format in which we read a file with this ending."""
    return _READ.get(ending(path)) or _READ.get(path.suffix.lower())


def format_of(path: Path) -> Format | None:
    """The format in which we read this file: by its ending, or else by its first bytes."""
    if ending(path):
        return format_by_name(path)
    with path.open("rb") as stream:
        return format_by_content(stream)


def format_by_content(stream: IO[bytes]) -> Format | None:
    start = stream.read(_SNIFFED_BYTES)
    return next((entry for entry in FORMATS if entry.sniff and entry.sniff(start)), None)


def unread_kind(path: Path) -> str | None:
    """For the name of a format that we do not read, "image" or "archive"."""
    name = path.name.lower()
    if name.endswith((".csv.gz", ".tsv.gz", ".json.gz", ".txt.gz", ".log.gz")):
        return None
    return _UNREAD_KINDS.get(path.suffix.lower())
