import pytest

from napari_slimseg import SlimSegError
from napari_slimseg.workbench.keymap import Keymap


def keymap(**defaults):
    keys = Keymap()
    for name, key in defaults.items():
        keys.declare(name, key)
    keys.load()
    return keys


def test_a_chosen_key_is_kept_and_wins_over_a_later_releases_default():
    keymap(accept="N").rebind("accept", "J")
    keys = keymap(accept="N", jump="J")
    assert (keys.command_of("J"), keys.command_of("N"), keys.key_of("jump")) == ("accept", None, "")
    with pytest.raises(SlimSegError, match="accept"):
        keys.rebind("jump", "J")
    keys.reset()
    assert keymap(accept="N", jump="J").command_of("J") == "jump"


def test_a_typed_file_is_understood_and_a_damaged_one_is_named(user_folder):
    user_folder.mkdir(parents=True)
    (user_folder / "keys.json").write_text('{"format_version": 1, "keys": {"accept": "shift + n"}}', "utf-8-sig")
    keys = keymap(accept="N", skip="Shift+N")
    assert (keys.command_of("Shift+N"), keys.key_of("skip")) == ("accept", "")
    for text in ("{", '{"format_version": 1, "keys": {"accept": "g", "skip": "G"}}'):
        (user_folder / "keys.json").write_text(text)
        with pytest.raises(SlimSegError, match=r"keys\.json is damaged"):
            keymap(accept="N")
