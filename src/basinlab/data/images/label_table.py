"""A folder's labels.csv: `file`, and optionally `label`, `person` and the eyes."""

import math
import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from basinlab.common.wording import folded, some
from basinlab.errors import InputError

from .catalogue import Entry

TABLE_NAMES = ("labels.csv", "labels.tsv", "labels.xlsx")
EYE_COLUMNS = ("left_eye_x", "left_eye_y", "right_eye_x", "right_eye_y")
OPTIONAL_COLUMNS = ("label", "person", *EYE_COLUMNS)
OTHER_SPELLINGS = {"labels": "label", "people": "person", "persons": "person", "subject": "person"}


def find_table(folder: Path) -> Path | None:
    present = {name.lower(): name for name in sorted(os.listdir(folder))}  # noqa: PTH208
    return next((folder / present[name] for name in TABLE_NAMES if name in present), None)


def read_rows(table: Path) -> tuple[list[Entry], list[str]]:
    """The table's rows, named as it names them, and the columns that were not used."""
    from basinlab.data.numerals import to_numbers  # pandas is slow to import
    from basinlab.data.tables import read_table

    frame = read_table(table, ["file"], optional=OPTIONAL_COLUMNS)
    for name in frame.columns:
        plain = re.sub(r"[-. ]+", "_", name.lower())
        meant = OTHER_SPELLINGS.get(plain, plain)
        if meant in OPTIONAL_COLUMNS and meant not in frame.columns:
            frame = frame.rename(columns={name: meant})
    if 0 < len(absent := [name for name in EYE_COLUMNS if name not in frame.columns]) < 4:
        raise InputError(f"{table} has some eye columns but lacks {some(absent)}.")
    unused = [name for name in frame.columns if name not in ("file", *OPTIONAL_COLUMNS)]
    frame = frame.assign(**{name: "" for name in OPTIONAL_COLUMNS if name not in frame.columns})
    try:
        points = np.stack([to_numbers(frame[name]) for name in EYE_COLUMNS], axis=1)
    except InputError as error:
        raise InputError(f"{table}: {error}") from error

    entries = []
    rows = frame[["file", "label", "person"]].itertuples()
    for (row, file, label, person), eyes in zip(rows, points.tolist(), strict=True):
        if not file:
            raise InputError(f"Row {row} of {table} names no file. Fill it in, or delete the row.")
        if 0 < (gaps := sum(map(math.isnan, eyes))) < 4:
            raise InputError(f"Row {row} of {table} needs all four eye coordinates, or none.")
        name = posixpath.normpath(file.replace("\\", "/"))
        label, person = (unicodedata.normalize("NFC", cell) for cell in (label, person))
        entries.append(Entry(name, label or None, person or None, None if gaps else tuple(eyes)))
    return entries, unused


def join(table: Path, rows: list[Entry], files: dict[str, Path]) -> list[Entry]:
    """The rows with their files' own names and paths, sorted. A path may be to no file."""
    by_path, by_part = defaultdict(list), defaultdict(list)
    for name in files:
        by_path[key := folded(name)].append(name)
        for spelling in {posixpath.splitext(key)[0], posixpath.basename(key)}:
            by_part[spelling].append(name)
    entries: dict[str, Entry] = {}
    for row in rows:
        key = folded(row.name)
        found = [row.name] if row.name in files else by_path[key] or by_part[key] or [row.name]
        if len(found) > 1:
            raise InputError(f"'{row.name}' in {table} could be {some(found)}. Give its full path.")
        (name,) = found
        entry = replace(row, name=name, path=files.get(name) or table.parent / name)
        if entries.setdefault(name, entry) != entry:
            raise InputError(f"{table} lists '{name}' twice, with different values. Keep one row.")
    return [entries[name] for name in sorted(entries)]
