"""What exports call the cases. Files and folders are often named after patients."""

import hashlib
import logging
import os
import re
import unicodedata
from collections import Counter
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal, get_args

from napari_slimseg.analysis.tables import Row, write_csv
from napari_slimseg.errors import FileError
from napari_slimseg.study.study import Entry, Study

log = logging.getLogger(__name__)

# With "safe", a case has its file's name unless that holds a patient's name.
Naming = Literal["safe", "files", "codes"]
NAMINGS = get_args(Naming)

_CODE_DIGITS = 8
# A shorter family name counts only as a word of its own: "Li" is in "liver".
_DISTINCTIVE_LETTERS = 4


def code_of(sample: str) -> str:
    """From a `Fingerprint.sample`, so a case has the same code in every export, whatever is renamed or added."""
    return f"case-{sample[:_CODE_DIGITS]}"


def exported_names(study: Study, naming: Naming) -> dict[str, str]:
    """For each case's name, the one to export."""
    entries = study.entries
    coded = list(entries) if naming == "codes" else []
    if naming == "safe" and (coded := _named_after_patients(entries)):
        log.warning("%d cases are named after their patients, and are exported under codes.", len(coded))
    names, uses = {name: name for name in entries}, Counter[str]()
    for name in coded:
        code = code_of(_sample(entries[name]))
        uses[code] += 1
        names[name] = code if uses[code] == 1 else f"{code}-{uses[code]}"
    return names


def keep_key(study: Study, export: Path, names: dict[str, str]) -> None:
    """Write which case has which code. That stays in the study, so that it does not leave with the export."""
    key: list[Row] = [{"exported_as": code, "case": name} for name, code in names.items() if code != name]
    if not key:
        return
    try:
        write_csv(study.layout.exports / f"{export.name} {datetime.now():%Y-%m-%d %H%M%S}.csv", key)
        log.warning("The key to the cases' codes is in %s.", study.layout.exports)
    except FileError as error:
        log.warning("The key to the cases' codes is missing: %s", error)


def _sample(entry: Entry) -> str:
    with suppress(FileError):
        if entry.case:
            return entry.case.image.sample()
    return hashlib.sha256(os.fsencode(entry.name)).hexdigest()


def _named_after_patients(entries: dict[str, Entry]) -> list[str]:
    """By DICOM's tags. A photo or a NIfTI file in such a patient's folder is found too."""
    own = {name: _family_names(entry) for name, entry in entries.items()}
    everyones = set().union(*own.values())
    found = []
    for name, family_names in own.items():
        words = _words(name)
        is_run_together = any(len(one) >= _DISTINCTIVE_LETTERS and one in "".join(words) for one in family_names)
        if is_run_together or everyones.intersection(words):
            found.append(name)
    return found


def _family_names(entry: Entry) -> set[str]:
    """None for a pseudonym, which has digits. Without DICOM's separator, any word may be the family name."""
    with suppress(FileError):
        spellings = entry.case.image.patient_name().split("=") if entry.case else []
        families = [spelling.partition("^")[0] for spelling in spellings]
        return {word for family in families if not re.search(r"\d", family) for word in _words(family)}
    return set()


def _words(text: str) -> list[str]:
    """Without accents, and with "ue" as "u", so that Müller, Mueller and MULLER are one."""
    letters = (letter for letter in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(letter))
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[aou])e", "", "".join(letters)))
