"""The manual's and the docstrings' examples run, and the manual names what the product has."""

import doctest
import inspect
import re
from importlib import import_module

import nibabel
import numpy as np
import PIL.Image
import pytest
import torch
from helpers import ROOT

import napari_slimseg
from napari_slimseg import networks, save_mask, segment
from napari_slimseg.plugin.samples import SAMPLE_CT
from napari_slimseg.training.recipes import Recipe

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCE = ROOT / "src"


def examples_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", filter(examples_in, PAGES), ids=lambda page: page.name)
def test_a_pages_examples_run(page, photos, lesion, monkeypatch):
    monkeypatch.chdir(photos.parents[1])
    nibabel.save(nibabel.load(SAMPLE_CT).slicer[:, :, 84:96], "case.nii.gz")
    save_mask(segment("case.nii.gz"), "case_corrected.seg.nrrd")
    PIL.Image.fromarray(lesion[0].pixels).save("lesion.jpg")
    exec("\n".join(examples_in(page)), {})


@pytest.mark.parametrize(
    "path", [path for path in SOURCE.rglob("*.py") if ">>>" in path.read_text()], ids=lambda path: path.stem
)
def test_a_modules_examples_run(path):
    module = import_module(".".join(path.relative_to(SOURCE).with_suffix("").parts))
    known = {"np": np, "torch": torch, "ARCHITECTURES": networks.ARCHITECTURES}
    assert doctest.testmod(module, extraglobs=known).failed == 0


@pytest.mark.parametrize("package", [napari_slimseg, networks], ids=lambda package: package.__name__)
def test_every_public_function_and_module_describes_its_parameters(package):
    for name in package.__all__:
        public = getattr(package, name)
        if inspect.isfunction(public) or (inspect.isclass(public) and issubclass(public, torch.nn.Module)):
            section = inspect.getdoc(public).partition("Parameters\n----------\n")[2]
            described = {word for line in section.splitlines() if line[:1].strip() for word in line.split(", ")}
            assert set(inspect.signature(public).parameters) <= described, name


def test_the_manual_has_every_public_name_and_every_setting():
    assert not [name for name in napari_slimseg.__all__ if f"`{name}`" not in (ROOT / "docs/python.md").read_text()]
    manual = (ROOT / "docs/training.md").read_text()
    assert not [key for key in Recipe.model_fields if f"`{key}`" not in manual]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
