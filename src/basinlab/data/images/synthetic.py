"""The built-in synthetic faces: the size and structure of the paper's CK+ selection."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .catalogue import Catalogue, Entry, Size
from .face_drawing import CONDITIONS, MOVEMENTS, TRAITS, draw
from .geometry import eye_frame

PEOPLE = 96
SEED = 2816  # part of the data set's definition, like the numbers below
EXPRESSIONS = {
    "anger": {
        "brow_lift": -0.08, "brow_slant": -0.42, "eye_open": -0.3, "smile": -0.03,
        "stretch": -0.08, "frown": 0.45,
    },
    "disgust": {
        "brow_lift": -0.1, "brow_slant": -0.15, "eye_open": -0.6, "smile": -0.1, "gape": 0.1,
        "sneer": 0.13, "frown": 0.3,
    },
    "fear": {
        "brow_lift": 0.08, "brow_slant": 0.3, "eye_open": 0.5, "smile": -0.09, "stretch": 0.14,
        "gape": 0.16, "frown": 0.15,
    },
    "happy": {"eye_open": -0.3, "smile": 0.2, "stretch": 0.17, "gape": 0.17},
    "sadness": {"brow_slant": 0.42, "eye_open": -0.3, "smile": -0.17, "frown": 0.12},
    "surprise": {"brow_lift": 0.2, "eye_open": 0.7, "stretch": -0.09, "gape": 0.4},
}  # fmt: skip


@dataclass(frozen=True)
class Clip:
    """One person going from neutral to the peak of one expression, like a CK+ sequence."""

    person: str
    number: int
    expression: str
    parameters: np.ndarray  # a row per frame

    def stem(self, frame: int) -> str:
        return f"{self.person}_{self.number:03d}_{frame + 1:08d}"


def clips(people: int = PEOPLE) -> Iterator[Clip]:
    rng = np.random.default_rng(SEED)
    low, high = np.array(list(TRAITS.values())).T
    reach = np.array(list(CONDITIONS.values()))
    for person in range(people):
        traits = low + (high - low) * rng.random(len(TRAITS))
        for number, (expression, movements) in enumerate(EXPRESSIONS.items()):
            # One clip in nine is shorter, which brings the frames kept to the paper's 2,816.
            frames = 6 if (person * len(EXPRESSIONS) + number) % 9 == 8 else 8
            manner = 0.8 + 0.4 * rng.random(len(MOVEMENTS))
            peak = np.array([movements.get(name, 0) for name in MOVEMENTS]) * manner
            parameters = np.hstack(
                [
                    np.tile(traits, (frames, 1)),
                    np.linspace(0, 1, frames)[:, None] * peak,
                    reach * (2 * rng.random((frames, len(CONDITIONS))) - 1),
                ]
            )
            yield Clip(f"S{person + 1:03d}", number + 1, expression, parameters)


def catalogue() -> Catalogue:
    entries: list[Entry] = []
    frames = []
    for clip in clips():
        length = len(clip.parameters)
        for frame in (0, *range(length // 2, length)):
            label = clip.expression if frame else "neutral"
            entries.append(Entry(clip.stem(frame), label, clip.person, row=len(entries)))
            frames.append(clip.parameters[frame])
    parameters = np.array(frames)

    def read_rows(rows: Sequence[int], size: Size) -> np.ndarray:
        middle, distance = eye_frame(size)
        x = (np.arange(size[1])[None, :] - middle.real) / distance
        y = (np.arange(size[0])[:, None] - middle.imag) / distance
        pixels = np.empty((len(rows), *size), np.float32)
        batch = max(1, 80_000 // (size[0] * size[1]))  # to stay in the processor's cache
        for at in range(0, len(rows), batch):
            faces = draw(parameters[list(rows[at : at + batch])], x, y, 1 / distance)
            pixels[at : at + batch] = np.rint(faces * 255) / 255
        return pixels

    origin = "from the built-in synthetic faces (drawings, not photographs)"
    return Catalogue(entries, origin, read_rows=read_rows)
