"""What there is to learn from in a study or a data set."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

from napari_slimseg.errors import FileError
from napari_slimseg.formats.datasets import Dataset, read_dataset, read_description
from napari_slimseg.images import Image, Mask
from napari_slimseg.images.image import Kind
from napari_slimseg.study.layout import Layout
from napari_slimseg.study.study import Study
from napari_slimseg.training.examples import Case

log = logging.getLogger(__name__)


def lessons_in(folder: Path) -> tuple[list[Case], Kind]:
    """A study's reviewed cases, or else a data set's, and their kind. Opening a data set as a study changes nothing."""
    if Layout.find(folder):
        study = Study.open(folder, create=False)
        reviewed = study.reviewed()
        is_data_set = not Layout(folder).exists() and any(case.masks for case in study.dataset.cases)
        if is_data_set and reviewed:
            log.warning("The data set's own masks are used. For the reviewed ones, give %s.", study.layout.folder)
        elif not is_data_set:
            if not (reviewed and (kind := reviewed[0].kind)):
                raise FileError(folder, "has no reviewed case to learn from; accept some in slimseg view")
            return reviewed_lessons(study, kind), kind
    return dataset_lessons(labelled_dataset(folder))


def labelled_dataset(folder: Path) -> Dataset:
    """Refuses a folder around a data set, from which its classes would go by number and so be taken for others."""
    dataset = read_dataset(folder)
    above = {parent for case in dataset.cases for parent in case.image.path.parents}
    inner = sorted(parent for parent in above if folder in parent.parents and read_description(parent)[0])
    if inner and not dataset.classes:
        raise FileError(folder, f"holds the data set {inner[0].name}, which names its own classes; give that folder")
    return dataset


def dataset_lessons(dataset: Dataset) -> tuple[list[Case], Kind]:
    return [partial(dataset.open, case) for case in dataset.cases], dataset.cases[0].image.kind


def reviewed_lessons(study: Study, kind: Kind) -> list[Case]:
    """Where the images lie in several folders, each folder is taken for one patient's."""
    folders = {entry.name: entry.name.rpartition("/")[0] for entry in study.reviewed(kind)}
    several = len(set(folders.values())) > 1
    return [partial(_lesson, study, name, folder if several else "") for name, folder in folders.items()]


def _lesson(study: Study, name: str, patient: str) -> tuple[Image, Mask]:
    annotation = study.open_work(name).annotation
    return annotation.image, replace(annotation.lesson(), patient=patient)
