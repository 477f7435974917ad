import pickle
from collections import Counter
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from basinlab import InputError
from basinlab.data.images import ImageSet, load_images


def noise(total, labels=None, people=None, copies=()):
    pixels = np.random.default_rng(0).random((total, 6, 6), np.float32)
    for copy, original in copies:
        pixels[copy] = pixels[original]
    return ImageSet(pixels, tuple(map(str, range(total))), labels, people, "Noise.")


def test_a_set_cannot_change_even_after_pickling():
    pixels = np.zeros((1, 2, 2), np.float32)
    original = ImageSet(pixels, ("a",))
    pixels += 1
    images = pickle.loads(pickle.dumps(original))
    assert images.fingerprint == original.fingerprint
    assert images.pixels.max() == 0
    with pytest.raises(ValueError, match="read-only"):
        images.pixels[0] = 1
    with pytest.raises(FrozenInstanceError):
        images.names = ()


def test_the_fingerprint_follows_content_only():
    images = noise(2, "ab", "pq")
    changes = [{"pixels": images.pixels / 2}, {"pixels": images.pixels.reshape(2, 4, 9)}]
    changes += [{key: ("x", "y")} for key in ("names", "labels", "people")]
    assert all(replace(images, **change).fingerprint != images.fingerprint for change in changes)
    assert replace(images, description="Moved.").fingerprint == images.fingerprint


def test_select():
    images = noise(3, "abc", "pqr")
    part = images.select([2, 0])
    assert (part.names, part.labels, part.people) == (("2", "0"), ("c", "a"), ("r", "p"))
    np.testing.assert_array_equal(part.pixels, images.pixels[[2, 0]])
    assert part.description.startswith("2 images out of")
    assert images.select([False, True, False]).names == images.select(slice(1, 2)).names == ("1",)
    assert images.select([]).pixels.shape == (0, 6, 6)


@settings(max_examples=60)
@given(
    st.none() | st.permutations("aabbccddeeffggghhhij"),
    st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=5),
    st.floats(0.01, 0.99),
    st.integers(0, 99),
)
def test_nothing_leaks_across_a_split(people, copies, share, seed):
    images = noise(20, "xy" * 10, people, copies)
    train, held = images.split(share, np.random.default_rng(seed))
    assert sorted([*train, *held]) == list(range(20))
    assert min(len(train), len(held)) > 0
    assert not (images.pixels[train, None] == images.pixels[held]).all(axis=(2, 3)).any()
    if people:
        assert not {people[i] for i in train} & {people[i] for i in held}
    np.testing.assert_array_equal(held, images.split(share, np.random.default_rng(seed))[1])


def test_a_split_by_image_is_stratified():
    images = noise(101, "a" * 70 + "b" * 20 + "c" * 10 + "d")
    draws = [images.split(0.19, np.random.default_rng(seed))[1] for seed in range(5)]
    assert all(Counter(images.select(x).labels) == {"a": 14, "b": 4, "c": 2} for x in draws)
    assert len({tuple(draw) for draw in draws}) == 5


def test_edges_of_a_split():
    rng = np.random.default_rng(0)
    assert len(noise(100).split(0.07, rng)[1]) == 7  # 0.07 * 100 is just over 7
    assert len(noise(3, people="ppp").split(0, rng)[0]) == 3
    with pytest.raises(InputError, match="two people"):
        noise(3, people="ppp").split(0.2, rng)
    with pytest.raises(InputError, match="below 1"):
        noise(3).split(20, rng)


def test_a_resaved_copy_is_reported_as_a_duplicate(tmp_path):
    faces = load_images("synthetic-faces", people=1, labels="happy", size=200)
    for label in ("happy", "sad"):
        (tmp_path / label).mkdir()
    for index, face in enumerate(faces.pixels):
        picture = Image.fromarray(np.rint(face * 255).astype("u1"))
        picture.save(tmp_path / f"happy/{index}.png")
    picture.save(tmp_path / "sad/copy.jpg", quality=85)
    images = load_images(tmp_path)
    assert images.duplicates == ((3, 4),)
    assert "(happy/3.png, sad/copy.jpg; their labels differ)" in images.notes[-1]


def test_digits_are_scikit_learns():
    from sklearn.datasets import load_digits

    images, truth = load_images("digits"), load_digits()
    np.testing.assert_array_equal(images.pixels * 16, truth.images)
    assert images.labels == tuple(map(str, truth.target))


def test_synthetic_faces_are_distinct_and_show_their_labels():
    from sklearn.linear_model import RidgeClassifier

    images = load_images("synthetic-faces")
    assert (len(images), len(set(images.people)), len(set(images.labels))) == (2816, 96, 7)
    assert "synthetic" in images.select([0]).description
    flat, labels = images.pixels.reshape(2816, -1), np.array(images.labels)
    squares = (flat**2).sum(axis=1)
    errors = (squares[::7, None] + squares - 2 * flat[::7] @ flat.T) / 2500
    assert (np.sort(errors)[:, 1] > 0.002).mean() > 0.9
    model = RidgeClassifier().fit(flat[:1900:3], labels[:1900:3])
    assert model.score(flat[2000:], labels[2000:]) > 0.8

    subset = load_images("synthetic-faces", people=10, labels=["neutral", "happy", "surprise"])
    rows = [images.names.index(name) for name in subset.names]
    assert subset.fingerprint == images.select(rows).fingerprint


def test_loading_images_needs_no_jax(python):
    python("-c", "import sys, basinlab.data.images; assert 'jax' not in sys.modules")
