"""Image loading beside plain Pillow, and the eye detector beside a table of eyes.

python benchmarks/images.py LONDON_FOLDER CMU_FOLDER
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from measuring import best_time, traced_megabytes
from PIL import Image, ImageOps

from basinlab.data.images import decoding, detector, label_table, load_images, write_images


def with_pillow(paths):
    """The peer: threads and reduced JPEG decoding, but no alignment, labels or duplicate search."""

    def read(path):
        with Image.open(path) as image:
            image.draft("L", (150, 150))
            return np.asarray(ImageOps.fit(image.convert("L"), (50, 50)), np.float32) / 255

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.stack(list(pool.map(read, paths)))


def compare(title, folder):
    paths = [folder / name for name in load_images(folder).names]
    ours, peer = best_time(partial(load_images, folder)), best_time(partial(with_pillow, paths))
    peak = traced_megabytes(partial(load_images, folder))
    print(
        f"| {title} | {len(paths):,} | {ours:.2f} | {peer:.2f} | {peer / ours:.1f} | {peak:.0f} |"
    )


def eye_errors(folder):
    rows, _ = label_table.read_rows(folder / "labels.csv")
    errors = []
    for row in rows:
        with decoding.opened(folder / row.name) as image:
            found = detector.find_eyes(decoding.decode(image)[0])
        if found:
            given = np.reshape(row.eyes, (2, 2))
            misses = np.linalg.norm(np.reshape(found, (2, 2)) - given, axis=1)
            errors.append(misses / np.linalg.norm(given[0] - given[1]))
    median, most, worst = np.quantile(errors, [0.5, 0.95, 1])
    print(f"Eyes found in {len(errors)} of {len(rows)}. Error as a share of their distance:")
    print(f"median {median:.1%}, 95th percentile {most:.1%}, worst {worst:.1%}")


def main(london, cmu):
    print("| images | n | basinlab, s | Pillow, s | speed ratio | traced peak, MB |")
    compare("London", london)
    compare("CMU", cmu)
    faces = load_images("synthetic-faces", size=64).pixels
    with tempfile.TemporaryDirectory() as scratch:
        root, rng = Path(scratch), np.random.default_rng(0)
        for copy in range(10):
            write_images(faces + rng.normal(0, 0.02, faces.shape), root / "png" / str(copy))
        compare("64x64 PNG", root / "png" / "0")
        compare("64x64 PNG", root / "png")
        (root / "jpeg").mkdir()
        for index, path in enumerate(sorted(london.glob("*/*.jpg"))[:20]):
            Image.open(path).resize((4000, 3000)).save(root / "jpeg" / f"{index}.jpg")
        compare("12-megapixel JPEG", root / "jpeg")
    print(f"Synthetic faces: {best_time(partial(load_images, 'synthetic-faces')):.2f} s")
    detector.require()
    eye_errors(london)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
