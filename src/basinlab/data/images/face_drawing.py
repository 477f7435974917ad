"""Drawing made-up faces from a few dozen numbers each.

Lengths are in eye distances: x runs right and y down from the point between the eyes.
"""

from types import SimpleNamespace

import numpy as np

# What stays the same for a person, drawn evenly from these ranges. Tones are grey levels.
TRAITS = {
    "skin": (0.42, 0.8),
    "backdrop": (0.15, 0.85),
    "hair": (0.03, 0.55),
    "hairline": (-1.0, -0.52),
    "parting": (-0.25, 0.25),
    "hair_length": (-0.1, 2.2),
    "face_width": (0.92, 1.14),
    "chin": (1.58, 1.88),
    "jaw": (0.0, 0.25),
    "eye_width": (0.19, 0.25),
    "eye_height": (0.07, 0.105),
    "iris": (0.04, 0.3),
    "brow_height": (0.23, 0.35),
    "brow_weight": (0.035, 0.075),
    "brow_arch": (0.3, 1.3),
    "nose_length": (0.56, 0.74),
    "nose_width": (0.16, 0.27),
    "mouth_height": (1.0, 1.14),
    "mouth_width": (0.31, 0.43),
    "lips": (0.05, 0.095),
    "beard": (-2.5, 1.0),  # none below 0
    "glasses": (-4.0, 1.0),  # likewise
}
# What an expression moves; all are 0 at rest.
MOVEMENTS = ("brow_lift", "brow_slant", "eye_open", "smile", "stretch", "gape", "sneer", "frown")
# What differs between shots, with the largest change either way.
CONDITIONS = {"light_x": 0.22, "light_y": 0.18, "exposure": 0.12, "turn": 0.1, "nod": 0.05}
PARAMETERS = (*TRAITS, *MOVEMENTS, *CONDITIONS)


def draw(parameters: np.ndarray, x: np.ndarray, y: np.ndarray, pixel: float) -> np.ndarray:
    """Faces (n, height, width) from parameters (n, len(PARAMETERS)), sampled at x and y.

    `x` and `y` broadcast to (height, width). `pixel` is their spacing, over which edges fade.
    """
    columns = parameters.astype(np.float32).T[:, :, None, None]
    face = SimpleNamespace(**dict(zip(PARAMETERS, columns, strict=True)))
    canvas = _Canvas(x.astype(np.float32), y.astype(np.float32), face.backdrop, pixel)
    _head(canvas, face)
    _eyes(canvas, face)
    _nose(canvas, face)
    _mouth(canvas, face)
    light = face.exposure + face.light_x * canvas.x + face.light_y * (canvas.y - 0.5)
    # Scaled so that light tells the shots of a dark face apart as well as those of a pale one.
    return np.clip(canvas.image * (1 + light * 0.65 / face.skin), 0, 1)


class _Canvas:
    def __init__(self, x: np.ndarray, y: np.ndarray, tone: np.ndarray, pixel: float) -> None:
        self.x, self.y, self.softness = x, y, max(1.3 * pixel, 0.04)
        self.image = tone * np.ones_like(x + y)

    def within(self, depth: np.ndarray) -> np.ndarray:
        """How much of each pixel a shape covers, given the pixel's depth inside its edge."""
        return np.clip(depth / self.softness + 0.5, 0, 1)

    def paint(self, cover: np.ndarray, tone: np.ndarray | float) -> None:
        self.image += cover * (tone - self.image)

    def shade(self, amount: np.ndarray) -> None:
        self.image *= 1 - amount


def _bump(offset: np.ndarray, width: np.ndarray | float) -> np.ndarray:
    return np.exp(-np.minimum((offset / width) ** 2, 30))  # the cap avoids slow subnormal numbers


def _head(canvas: _Canvas, face: SimpleNamespace) -> None:
    x, y = canvas.x + face.turn, canvas.y + face.nod
    down = np.maximum(y - 0.2, 0) / (face.chin + 0.6 * face.gape - 0.2)
    up = np.minimum(y - 0.2, 0) / 1.55
    across = (x / face.face_width) ** 2
    radius = np.sqrt(across * (1 + face.jaw * down) + down**3 + up**2)
    skull = np.sqrt(across + up**2)
    canvas.paint(canvas.within(1.22 - skull) * canvas.within(face.hair_length - y), face.hair)
    canvas.paint(canvas.within(0.68 - abs(x)) * canvas.within(y - 1), 0.6 * face.skin)
    hairline = face.hairline + face.parting * x + 0.4 * x**4
    skin = canvas.within(np.minimum(1 - radius, y - hairline))
    canvas.paint(canvas.within(1 - radius), face.hair)
    canvas.paint(skin, face.skin * (1.04 - 0.34 * radius**3))
    beard = np.clip((y - face.nose_length + 0.35 * x**2) * 5 - 0.4, 0, 1)
    canvas.shade(skin * beard * np.where(face.beard > 0, 0.25 + 0.3 * face.beard, 0))


def _eyes(canvas: _Canvas, face: SimpleNamespace) -> None:
    out, y = abs(canvas.x) - 0.5, canvas.y
    canvas.shade(0.22 * _bump(out + 0.06, 0.3) * _bump(y + 0.04, 0.2))
    lid = face.eye_height * (1 + face.eye_open) * (1 - (out / face.eye_width) ** 2)
    canvas.paint(0.8 * canvas.within(lid + 0.022 - abs(y + 0.015)), 0.25 * face.skin)
    iris = canvas.within(0.095 - np.sqrt(out**2 + y**2))
    white = 0.45 + 0.5 * face.skin
    canvas.paint(canvas.within(lid - 0.012 - abs(y)), white + iris * (face.iris - white))
    brow = -face.brow_height - face.brow_lift + face.brow_arch * (out - 0.06) ** 2
    brow = brow + face.brow_slant * (out - 0.15)
    weight = face.brow_weight * (1 - ((out - 0.02) / 0.34) ** 4)
    canvas.paint(0.85 * canvas.within(weight - abs(y - brow)), face.hair * face.skin * 0.7)
    canvas.shade(face.frown * _bump(out + 0.42, 0.045) * _bump(y + 0.27, 0.17))
    rim = _bump(np.sqrt(out**2 + (1.4 * y - 0.04) ** 2) - 0.4, 0.04)
    canvas.shade(rim * (face.glasses > 0) * np.float32(0.6))


def _nose(canvas: _Canvas, face: SimpleNamespace) -> None:
    x, y = abs(canvas.x - 0.8 * face.turn), canvas.y
    tip = face.nose_length - 0.5 * face.sneer + 0.6 * face.nod
    ridge = 0.13 * _bump(x - 0.8 * face.nose_width, 0.08) - 0.12 * _bump(x, 0.08)
    canvas.shade(ridge * _bump(y - 0.62 * tip, 0.3))
    nostrils = 0.4 * _bump(x - 0.6 * face.nose_width, 0.07) + 0.22 * _bump(x, face.nose_width)
    canvas.shade(nostrils * _bump(y - tip, 0.06))
    fold = face.nose_width + 0.12 + (0.5 + 1.5 * face.stretch) * (y - tip)
    depth = 0.06 + 1.1 * np.maximum(face.smile, 0) + 2.2 * face.sneer
    canvas.shade(depth * _bump(y - tip - 0.14, 0.22) * _bump(x - fold, 0.06))


def _mouth(canvas: _Canvas, face: SimpleNamespace) -> None:
    along = ((canvas.x - 0.4 * face.turn) / (face.mouth_width + face.stretch)) ** 2
    bulge = np.sqrt(np.maximum(1 - along, 0))
    top = face.mouth_height - face.sneer + 0.4 * face.nod - face.smile * (along - 0.3)
    below = canvas.y - top - 0.35 * face.gape
    inside = face.gape * bulge * 0.6 - abs(below)
    between_corners = np.clip((1.1 - along) * 4, 0, 1)
    canvas.shade(0.33 * between_corners * canvas.within(inside + face.lips * bulge + 0.01))
    opening = between_corners * canvas.within(inside + 0.008)
    teeth = canvas.within(0.11 - 0.25 * face.gape - below) * np.minimum(face.gape * 12, 1)
    teeth = teeth * np.clip(0.75 + 6 * face.stretch, 0, 1)
    canvas.paint(opening, 0.07 + teeth * (0.4 + 0.5 * face.skin))
