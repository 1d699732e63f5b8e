import threading

from napari_slimseg import open_mask
from napari_slimseg.study import work


def test_what_is_done_during_a_save_is_kept_though_the_case_is_left_before_that_ends(sit, photos, monkeypatch):
    sitting = sit(photos)
    is_writing, may_end, write = threading.Event(), threading.Event(), work.write_work

    def slowly(*arguments):
        is_writing.set()
        may_end.wait(60)
        return write(*arguments)

    monkeypatch.setattr(work, "write_work", slowly)
    save = threading.Thread(target=sitting.case.autosave.flush)
    save.start()
    assert is_writing.wait(60)
    sitting.paint((3, 3))
    sitting.case.annotation.accept()
    sitting.bench.close_case(sitting.case)
    may_end.set()
    save.join()
    assert sitting.statuses()["case0"] == "reviewed"
    assert open_mask(photos / "slimseg-study/masks/case0_seg.png").labels[3, 3] == 1
