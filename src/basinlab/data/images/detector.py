"""Eyes found by dlib's frontal face detector and five-point model (the `eyes` extra)."""

import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from basinlab.common.arrays import grey_levels
from basinlab.errors import InputError

from .catalogue import Eyes
from .geometry import fit

# The detector sees faces from about 80 pixels wide. Most portraits pass at the first, quick size.
SEARCH_SIDES = (320, 640, 1280)
MAX_ENLARGEMENT = 6
_lock = threading.Lock()  # dlib's detector keeps the image it is scanning


def require() -> None:
    if not (find_spec("dlib") and find_spec("face_recognition_models")):
        raise InputError(
            "align='detect' needs the eye detector. Install it with: pip install 'basinlab[eyes]'"
        )


def find_eyes(grey: np.ndarray) -> Eyes | None:
    """The eyes of the largest face, or None if there is no face."""
    for side in SEARCH_SIDES:
        scale = side / max(grey.shape)
        height, width = (max(1, round(length * scale)) for length in grey.shape)
        levels = grey_levels(fit(grey, (height, width)))
        with _lock:
            find_faces, find_points = _models()
            faces = find_faces(levels, 0)
        if faces:
            shape = find_points(levels, max(faces, key=lambda face: face.area()))
            # Two corners of the eye on the image's right, two of the other, and the nose.
            corners = np.array([(point.x, point.y) for point in shape.parts()][:4])
            right, left = (corners.reshape(2, 2, 2).mean(axis=1) + 0.5) / scale - 0.5
            return left[0], left[1], right[0], right[1]
        if 2 * scale > MAX_ENLARGEMENT:
            break
    return None


@cache
def _models() -> tuple[Any, Any]:
    import dlib

    # Located without importing it: its __init__ needs pkg_resources, which setuptools dropped.
    package: Any = find_spec("face_recognition_models")
    model = Path(package.origin).parent / "models" / "shape_predictor_5_face_landmarks.dat"
    return dlib.get_frontal_face_detector(), dlib.shape_predictor(str(model))
