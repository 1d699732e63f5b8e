"""Full disks, clusters and very large inputs, in real processes."""

import json
import os
import resource
import shutil
import signal
import subprocess
import zipfile

import nibabel
import numpy as np
import PIL.Image
import pytest
from helpers import SLIMSEG, capped, dice, run
from isal import igzip

from napari_slimseg import load_model, open_mask
from napari_slimseg.plugin.samples import SAMPLE_CT

pytestmark = pytest.mark.slow


def test_a_disk_that_fills_up_leaves_the_old_mask(tmp_path):
    command = (*SLIMSEG, "segment", SAMPLE_CT, "-o", tmp_path, "--overwrite")
    run(*command)
    before = (tmp_path / "example_ct_seg.nii.gz").read_bytes()
    small_files = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))  # noqa: E731
    ended = subprocess.run(command, capture_output=True, text=True, preexec_fn=small_files)
    assert ended.returncode == 1
    assert "could not be written" in ended.stderr
    assert [file.read_bytes() for file in tmp_path.glob("*.*") if file.is_file()] == [before]


def test_a_cluster_gives_the_same_masks_and_a_killed_worker_loses_no_case(tmp_path):
    from distributed import LocalCluster

    (tmp_path / "in").mkdir()
    for index in range(8):
        nibabel.save(nibabel.load(SAMPLE_CT).slicer[:, :, 8 * index :], tmp_path / f"in/{index}.nii.gz")
    run(*SLIMSEG, "segment", tmp_path / "in", "-o", tmp_path / "here")
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        command = (
            *SLIMSEG,
            "segment",
            tmp_path / "in",
            "-o",
            tmp_path / "there",
            "--scheduler",
            cluster.scheduler_address,
        )
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            os.kill(cluster.workers[0].pid, signal.SIGKILL)
            assert len(process.stdout.readlines()) == 7
    assert process.returncode == 0
    for mask in (tmp_path / "here").glob("*.gz"):
        assert mask.read_bytes() == (tmp_path / "there" / mask.name).read_bytes()


def test_a_workers_notices_reach_the_terminal(tmp_path):
    from distributed import LocalCluster

    nibabel.save(
        nibabel.Nifti1Image(np.full((64, 64, 4), -1000, np.int16), np.diag([5, 5, 5, 1])), tmp_path / "air.nii"
    )
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        options = ("-o", tmp_path / "out", "--force", "--scheduler", cluster.scheduler_address)
        ended = run(*SLIMSEG, "segment", tmp_path / "air.nii", *options, capture_output=True, text=True)
    assert "found nothing in air" in ended.stderr


def test_headers_and_cards_that_claim_too_much_are_refused_under_a_memory_cap(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((4000, 4000, 4000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(999))
    (tmp_path / "b.nrrd").write_text("NRRD0004\ntype: short\ndimension: 3\nsizes: 4000 4000 4000\nencoding: gzip\n\n")
    (tmp_path / "c.mha").write_text(
        "NDims = 3\nDimSize = 4000 4000 4000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    ended = subprocess.run(
        (*SLIMSEG, "segment", tmp_path, "-o", tmp_path / "out"), capture_output=True, text=True, preexec_fn=capped(1)
    )
    assert (ended.returncode, ended.stderr.count("over the limit")) == (1, 3)

    model = shutil.copytree(load_model("ct-organs-d2mlp").folder, tmp_path / "model")
    card = json.loads((model / "card.json").read_text())
    card["architecture"]["widths"] = [16384] * 5
    (model / "card.json").write_text(json.dumps(card))
    command = (*SLIMSEG, "segment", SAMPLE_CT, "-o", tmp_path / "out", "--model", model)
    assert "do not fit its card" in subprocess.run(command, capture_output=True, text=True, preexec_fn=capped(3)).stderr


def test_archives_past_the_limits_are_refused_under_a_memory_cap(tmp_path):
    with zipfile.ZipFile(tmp_path / "many.zip", "w") as archive:
        for number in range(70_000):
            archive.writestr(f"{number}.dcm", b"x")
    with zipfile.ZipFile(tmp_path / "large.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("1.dcm", bytes(1000))
        archive.getinfo("1.dcm").file_size = 10**12
    ended = subprocess.run(
        (*SLIMSEG, "segment", tmp_path, "-o", tmp_path / "out"), capture_output=True, text=True, preexec_fn=capped(1)
    )
    assert ended.returncode == 1
    assert "more than 60,000 entries" in ended.stderr
    assert "more than 8 GB" in ended.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["large.zip", "many.zip"]


def test_a_100_megapixel_photo(tmp_path, lesion):
    photo, truth = lesion
    PIL.Image.fromarray(photo.pixels).resize((12000, 9000), PIL.Image.Resampling.NEAREST).save(tmp_path / "big.jpg")
    run(*SLIMSEG, "segment", tmp_path / "big.jpg", "-o", tmp_path, preexec_fn=capped(3))
    assert dice(open_mask(tmp_path / "big_seg.png").labels[7::15, 7::15] == 1, truth) > 0.9


def test_a_scan_of_1024_by_1024_by_3000(tmp_path, ct, ct_mask):
    """Within the memory of the image and its mask, plus 1.5 GB."""
    header = nibabel.Nifti1Header()
    header.set_data_shape((1024, 1024, 3000))
    header.set_data_dtype(np.int16)
    header.set_sform(np.diag([-3 / 8, -3 / 8, -3 / 25, 1]), "scanner")
    with igzip.open(tmp_path / "big.nii.gz", "wb", 0) as stream:
        header.write_to(stream)
        for index in range(120):
            plane = np.pad(ct.voxels[min(index, 111)], ((0, 27), (0, 6)), constant_values=-1000).astype(np.int16)
            stream.writelines([plane.repeat(8, 0).repeat(8, 1).tobytes()] * 25)
    run(*SLIMSEG, "segment", tmp_path / "big.nii.gz", "-o", tmp_path, preexec_fn=capped(3 * 3000 / 1024 + 1.5))
    labels = open_mask(tmp_path / "big_seg.nii.gz").labels
    assert dice(labels[12::25, 4::8, 4::8][:112, :101, :122] == 5, ct_mask.labels == 5) > 0.93
