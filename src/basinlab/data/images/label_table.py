"""A folder's labels.csv: `file`, and optionally `label`, `person` and the eyes."""

import math
import posixpath
import unicodedata
from collections import defaultdict
from pathlib import Path

from basinlab.errors import InputError, suggest

from .catalogue import Entry, Eyes
from .wording import count, some

TABLE_NAME = "labels.csv"
EYE_COLUMNS = ("left_eye_x", "left_eye_y", "right_eye_x", "right_eye_y")
COLUMNS = ("file", "label", "person", *EYE_COLUMNS)


def read_rows(table: Path) -> list[Entry]:
    """The table's rows, named as it names them."""
    from basinlab.data.tables import read_table  # pandas is slow to import

    frame = read_table(table, columns=("file",))
    frame = frame.rename(columns=lambda name: "_".join(str(name).lower().split()))
    for name in frame.columns:
        absent = [column for column in COLUMNS if column not in frame.columns]
        if name.removesuffix("s") in absent:
            raise InputError(f"{table} has a column '{name}'. {suggest(name, absent)}")
    if 0 < len(absent := [name for name in EYE_COLUMNS if name not in frame.columns]) < 4:
        raise InputError(f"{table} has some eye columns but lacks {some(absent)}.")
    entries = []
    for cells in frame.reindex(columns=COLUMNS).fillna("").to_numpy().tolist():
        file, label, person, *eyes = (str(cell).strip() for cell in cells)
        if not file:
            raise InputError(f"{table} has a row without a file: {some(filter(None, cells))}.")
        name = posixpath.normpath(file.replace("\\", "/"))
        entries.append(Entry(name, label or None, person or None, _eyes(eyes, table, name)))
    if not entries:
        raise InputError(f"{table} lists no images.")
    return entries


def listed_entries(table: Path, files: dict[str, Path]) -> list[Entry]:
    """The table's rows joined to the folder's files, in the order of their names."""
    spellings = defaultdict(list)
    for name in files:
        key = _folded(name)
        for spelling in {key, posixpath.splitext(key)[0], posixpath.basename(key)}:
            spellings[spelling].append(name)
    entries: dict[str, Entry] = {}
    absent = []
    for row in read_rows(table):
        found = [row.name] if row.name in files else spellings.get(_folded(row.name), [])
        if len(found) > 1:
            raise InputError(f"'{row.name}' in {table} could be {some(found)}. Give its full path.")
        name = found[0] if found else row.name
        path = table.parent / files.get(name, name)
        if not found and not path.is_file():
            absent.append(name)
        entry = Entry(name, row.label, row.person, row.eyes, path)
        if entries.setdefault(name, entry) != entry:
            raise InputError(f"{table} lists '{name}' twice, with different values. Keep one row.")
    if absent:
        raise InputError(
            f"{table} lists {count(len(absent), 'file')} not found: {some(absent)}. "
            "Paths count from the table's folder."
        )
    return [entries[name] for name in sorted(entries)]


def _folded(name: str) -> str:
    """Tables written on Windows or macOS need not match a name's case or composed accents."""
    return unicodedata.normalize("NFC", name).casefold()


def _eyes(cells: list[str], table: Path, name: str) -> Eyes | None:
    if all(cell.lower() in ("", "na", "nan") for cell in cells):
        return None
    try:
        x1, y1, x2, y2 = (float(cell.replace(",", ".")) for cell in cells)
    except ValueError:
        x1 = y1 = x2 = y2 = math.nan
    if not math.isfinite(x1 + y1 + x2 + y2):
        raise InputError(
            f"The eyes of '{name}' in {table} must be four numbers or four empty cells, "
            f"not {cells}."
        )
    return x1, y1, x2, y2
