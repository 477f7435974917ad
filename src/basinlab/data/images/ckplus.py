"""The Extended Cohn-Kanade (CK+) tree, reduced to frames as the attractor paper reduced it."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from basinlab.common.wording import counted, some
from basinlab.errors import InputError

from .catalogue import Catalogue, Entry, Eyes

EMOTIONS = ("neutral", "anger", "contempt", "disgust", "fear", "happy", "sadness", "surprise")
IMAGES_FOLDER = "cohn-kanade-images"
SYNTHETIC_MARK = "SYNTHETIC.txt"
FRAME = re.compile(r"(?:^|/)(S\d{3})/(\d{3})/(\1_\2_\d{8})\.(?:png|jpe?g)$", re.IGNORECASE)
EYE_ROWS = (slice(36, 42), slice(42, 48))


def is_tree(files: dict[str, Path]) -> bool:
    return any(map(FRAME.search, files))


def catalogue(root: Path, files: dict[str, Path], annotations: list[Path]) -> Catalogue:
    """Each labelled sequence's first frame, as neutral, and its second half, as its emotion."""
    sequences: dict[str, dict[str, Path]] = defaultdict(dict)
    for name, path in files.items():
        if frame := FRAME.search(name):
            stem = frame[3].upper()
            if (other := sequences[stem[:8]].setdefault(stem, path)) != path:
                raise InputError(f"One CK+ frame is there twice: {other} and {path}. Keep one.")
    landmarks, emotions = _by_frame(annotations, "landmarks"), _by_frame(annotations, "emotion")
    labels = {stem[:8]: _emotion(path) for stem, path in emotions.items()}

    entries, unlabelled, borrowed = [], [], []
    for sequence, frames in sorted(sequences.items()):
        if labels and sequence not in labels:
            unlabelled.append(sequence)
            continue
        stems, label = sorted(frames), labels.get(sequence)
        kept = dict.fromkeys(stems[len(stems) // 2 :], label)
        if _number(stems[0]) <= 1:  # a copy trimmed to the last frames has no neutral one
            kept = {stems[0]: label and "neutral"} | kept
        marked = [stem for stem in stems if stem in landmarks]
        for stem, frame_label in kept.items():
            nearest = min(marked, key=lambda x: abs(_number(x) - _number(stem)), default=None)
            if nearest not in (stem, None):
                borrowed.append(stem)
            eyes = _eyes(landmarks[nearest]) if nearest else None
            entries.append(Entry(frames[stem].name, frame_label, stem[:4], eyes, frames[stem]))

    notes = ["Of each CK+ sequence, the first frame (neutral) and the second half are used."]
    if not labels:
        notes.append("No Emotion folder was found, so the images have no labels.")
    if unlabelled:
        sequences_left = counted(len(unlabelled), "sequence")
        notes.append(f"Left out {sequences_left} without an emotion: {some(unlabelled)}.")
    if borrowed:
        notes.append(
            f"Used the nearest frame's landmarks for {counted(len(borrowed), 'frame')} that had "
            f"none: {some(borrowed)}."
        )
    if "contempt" in labels.values():
        notes.append("Contempt, which the paper did not use, is loaded only if `labels` names it.")
    synthetic = any(path.name == SYNTHETIC_MARK for path in files.values())
    kind = "a CK+ tree of synthetic faces" if synthetic else "the CK+ tree"
    origin = f"from {kind} in '{root.name}'"
    return Catalogue(entries, origin, notes, labels_on_request=frozenset({"contempt"}))


def eyes_of_frame(path: Path) -> Eyes | None:
    """The eyes of one file, if it lies in a CK+ tree with its landmarks."""
    path = path.absolute()
    if not FRAME.search(path.as_posix()) or len(path.parents) < 4:
        return None
    folder = path.parents[3] / "Landmarks" / path.parent.relative_to(path.parents[2])
    landmarks = folder / f"{path.stem}_landmarks.txt"
    return _eyes(landmarks) if landmarks.is_file() else None


def _number(stem: str) -> int:
    return int(stem[-8:])


def _by_frame(paths: list[Path], kind: str) -> dict[str, Path]:
    return {path.name[:17].upper(): path for path in paths if path.name[17:] == f"_{kind}.txt"}


def _numbers(path: Path, expected: int, meaning: str) -> np.ndarray:
    try:
        numbers = np.array(path.read_text(encoding="utf-8-sig").split(), float)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}, which should hold {meaning}: {error}") from error
    if len(numbers) != expected or not np.isfinite(numbers).all():
        raise InputError(f"{path} should hold {meaning}. Unpack it from the download again.")
    return numbers


def _emotion(path: Path) -> str:
    (code,) = _numbers(path, 1, "one emotion code")
    if code not in range(len(EMOTIONS)):
        raise InputError(f"{path} holds the emotion code {code:g}; CK+ codes run from 0 to 7.")
    return EMOTIONS[int(code)]


def _eyes(path: Path) -> Eyes:
    points = _numbers(path, 136, "68 rows of x and y").reshape(68, 2)
    (x1, y1), (x2, y2) = (points[rows].mean(axis=0).tolist() for rows in EYE_ROWS)
    return x1, y1, x2, y2
