"""What a person is doing, and every rule about it. With no napari or Qt here, a whole sitting can be scripted."""

from napari_slimseg.workbench.bench import Workbench
from napari_slimseg.workbench.case import Case

__all__ = ["Case", "Workbench"]
