"""Finding the images in a folder or a list of files, and telling which layout labels them."""

import os
import posixpath
import unicodedata
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from basinlab.common.wording import counted, some
from basinlab.errors import InputError

from . import ckplus, label_table
from .catalogue import Catalogue, Entry, Eyes
from .decoding import is_image
from .patterns import NamePattern

MAX_FILES = 500_000
TABLE_LEVELS = 2  # how far above an image its table is looked for
SYSTEM_NAMES = frozenset({"__macosx", "@eadir", "thumbs.db", "desktop.ini"})
# Files with these endings may decode, but someone has set them aside.
SET_ASIDE = (".bad", ".bak", ".old", ".orig", ".tmp", ".part", ".crdownload", "~")


def folder_catalogue(folder: Path, pattern: NamePattern | None) -> Catalogue:
    root = _absolute(folder)
    files = _walk(folder)
    table = label_table.find_table(folder)
    if not table and not pattern and ckplus.is_tree(files):
        annotations = list(files.values())
        if root.name == ckplus.IMAGES_FOLDER:
            for beside in (root.parent / "Emotion", root.parent / "Landmarks"):
                annotations += _walk(beside).values() if beside.is_dir() else []
        return ckplus.catalogue(root, files, annotations)

    if table:
        entries, notes = _listed(table, files)
    else:
        entries = [
            Entry(name, path=path) for name, path in files.items() if _is_data(path, pattern)
        ]
        others = sorted(files.keys() - {entry.name for entry in entries})
        notes = _skipped(others, "file", "as not images, or set aside by name")
        if not entries:
            holds = f" It holds {some(others)}." if others else ""
            raise InputError(f"There are no images in the folder {folder}.{holds}")
        entries = _with_recorded_eyes(entries)
    if pattern:
        entries, unmatched = _by_pattern(entries, pattern, root)
        notes += _skipped(unmatched, "image", f"not named like '{pattern.text}'")
    elif not any(entry.label for entry in entries):
        entries, note = _by_subfolder(entries)
        notes += note
    return Catalogue(entries, f"from the folder '{root.name}'", notes)


def files_catalogue(paths: list[Path], pattern: NamePattern | None) -> Catalogue:
    """Files in the order given, with any eyes that their data set records for them."""
    if not paths:
        raise InputError("The list of image files is empty.")
    for path in paths:
        if not path.is_file():
            problem = "is a folder; give it alone" if path.is_dir() else "does not exist"
            raise InputError(f"The image {path} {problem}.")
    full = [_absolute(path) for path in paths]
    root = Path(os.path.commonpath([path.parent for path in full]))
    names = [path.relative_to(root).as_posix() for path in full]
    entries = _with_recorded_eyes(
        [Entry(x, path=path) for x, path in zip(names, paths, strict=True)]
    )
    if pattern:
        entries, unmatched = _by_pattern(entries, pattern, root)
        if unmatched:
            raise InputError(f"The pattern '{pattern.text}' does not fit {some(unmatched)}.")
    return Catalogue(entries, f"from {some((entry.name for entry in entries), 2)}")


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))  # resolve() would rename what is linked


def _listed(table: Path, files: dict[str, Path]) -> tuple[list[Entry], list[str]]:
    rows, unused = label_table.read_rows(table)
    entries = label_table.join(table, rows, files)
    if absent := [entry.name for entry in entries if not entry.path.is_file()]:
        raise InputError(
            f"{table} lists {counted(len(absent), 'file')} not found: {some(absent)}. "
            "Paths count from the table's folder."
        )
    listed = {_absolute(entry.path) for entry in entries}
    others = [x for x, path in files.items() if _absolute(path) not in listed and _is_data(path)]
    notes = _skipped(others, "image", f"that {table.name} does not list")
    return entries, notes + _skipped(unused, "column", f"of {table.name}")


def _with_recorded_eyes(entries: list[Entry]) -> list[Entry]:
    """So that a photograph gives the same pixels apart from its data set as it does within it."""

    @cache
    def eyes_at_or_above(folder: Path, levels: int = TABLE_LEVELS) -> dict[Path, Eyes | None]:
        rows: list[Entry] = []
        with suppress(InputError, OSError):  # a table that was not asked for may be about anything
            if table := label_table.find_table(folder):
                rows, _ = label_table.read_rows(table)
        if any(row.eyes for row in rows) and table:
            return _eyes_by_path(table, rows)
        return eyes_at_or_above(folder.parent, levels - 1) if levels else {}

    @cache
    def eyes_in(folder: Path) -> dict[Path, Eyes | None]:
        return eyes_at_or_above(_absolute(folder))

    def completed(entry: Entry) -> Entry:
        listed = eyes_in(entry.path.parent)
        eyes = listed.get(_absolute(entry.path)) if listed else ckplus.eyes_of_frame(entry.path)
        return replace(entry, eyes=eyes) if eyes else entry

    return list(map(completed, entries))


def _eyes_by_path(table: Path, rows: list[Entry]) -> dict[Path, Eyes | None]:
    """Short names are matched only if every row finds its one file, or strangers could match."""
    with suppress(InputError):
        entries = label_table.join(table, rows, _walk(table.parent))
        if all(entry.path.is_file() for entry in entries):
            return {_absolute(entry.path): entry.eyes for entry in entries}
    return {_absolute(table.parent / row.name): row.eyes for row in rows}


def _walk(root: Path) -> dict[str, Path]:
    """Every visible file by its path below the root, sorted. Links are followed, but not round."""
    files: dict[str, Path] = {}
    waiting: list[tuple[Path, str, frozenset[Path]]] = [(root, "", frozenset())]
    visited = 0
    while waiting:
        folder, prefix, above = waiting.pop()
        if (real := folder.resolve()) in above:
            continue
        try:
            with os.scandir(folder) as scan:
                items = list(scan)
        except OSError as error:
            raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from error
        if (visited := visited + len(items)) > MAX_FILES:
            raise InputError(f"{root} holds over {MAX_FILES:,} files. Name a smaller folder.")
        for item in items:
            if item.name.startswith(".") or item.name.lower() in SYSTEM_NAMES:
                continue
            name = prefix + unicodedata.normalize("NFC", item.name)
            if item.is_dir():
                waiting.append((folder / item.name, name + "/", above | {real}))
            elif item.is_file() or item.is_symlink():
                files[name] = folder / item.name
    return dict(sorted(files.items()))


def _is_data(path: Path, pattern: NamePattern | None = None) -> bool:
    if path.name.lower().endswith(SET_ASIDE):
        is_label = pattern is not None and pattern.text.lower().endswith(".{label}")
        return is_label and path.name.count(".") == 1 and is_image(path)
    return is_image(path)


def _skipped(names: list[str], noun: str, why: str) -> list[str]:
    return [f"Skipped {counted(len(names), noun)} {why}: {some(names)}."] if names else []


def _by_pattern(
    entries: list[Entry], pattern: NamePattern, root: Path
) -> tuple[list[Entry], list[str]]:
    matched, unmatched = [], []
    readings = pattern.read([f"{root.name}/{entry.name}" for entry in entries])
    for entry, found in zip(entries, readings, strict=True):
        if found:
            label, person = found.get("label", entry.label), found.get("person", entry.person)
            matched.append(replace(entry, label=label, person=person))
        else:
            unmatched.append(entry.name)
    if not matched:
        raise InputError(
            f"The pattern '{pattern.text}' fits no image. They are named like {some(unmatched, 3)}."
        )
    return matched, unmatched


def _by_subfolder(entries: list[Entry]) -> tuple[list[Entry], list[str]]:
    folders = [posixpath.dirname(entry.name) for entry in entries]
    shared = posixpath.commonpath(folders)
    labels = [folder.removeprefix(shared).lstrip("/") for folder in folders]
    if not any(labels):
        return entries, []
    if loose := [entry.name for entry, label in zip(entries, labels, strict=True) if not label]:
        return entries, [f"There are no labels, as some images are in no subfolder: {some(loose)}."]
    note = f"The labels are the subfolders' names: {some(sorted(set(labels)))}."
    if any("/" in label for label in labels):
        note += " To use one level only, give a pattern such as '{person}/{label}/{file}'."
    return [replace(entry, label=x) for entry, x in zip(entries, labels, strict=True)], [note]
