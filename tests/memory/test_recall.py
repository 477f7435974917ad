import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import basinlab as bl
from basinlab.data.images import write_images
from basinlab.networks import Autoassociator, Layer, Memory
from basinlab.networks.memory import fingerprints_of


def linear_memory(slope):
    """x -> slope x on 2x2 images, which claims to store a white one."""
    layer = Layer(slope * np.eye(4, dtype=np.float32), None, "linear")
    return Memory((), (layer,), (2, 2), ("white",), fingerprints_of(np.ones((1, 4), np.float32)))


def test_recall_is_the_networks_iteration_whatever_the_fingerprints(network, pictures):
    starts = pictures[1:4] * (np.arange(16) < 8)
    result = bl.recall(network, starts)
    assert result.names == ("image_01", "image_02", "image_03")
    np.testing.assert_allclose(result.frames[:, 0], starts)
    np.testing.assert_allclose(
        result.frames[:, 1].reshape(3, -1), network(starts.reshape(3, -1)), atol=1e-4
    )
    blind = bl.recall(replace(network, fingerprints=network.fingerprints + 100), starts)
    np.testing.assert_array_equal(blind.images, result.images)
    assert blind.names == (None,) * 3


@pytest.mark.parametrize(
    ("slope", "outcome"),
    [
        (1, "settled on white"),
        (0.5, "settled on no stored image"),
        (-1, "did not settle, so no stored image"),
    ],
)
def test_outcomes(slope, outcome):
    assert bl.recall(linear_memory(slope), np.ones((2, 2))).outcome(0) == outcome


def test_a_slow_approach_is_doubted():
    halfway = Layer(np.eye(4, dtype=np.float32) / 2, np.full(4, 0.5, np.float32), "linear")
    result = bl.recall(replace(linear_memory(1), decoder=(halfway,)), [[0.0] * 4, [0.99] * 4])
    assert result.names == ("white", "white")
    assert result.at_once.tolist() == [False, True]
    assert "slowly" in result.outcome(0)


def test_one_image_may_be_flat_or_in_bytes(network, pictures):
    for image in (pictures[3], pictures[3].ravel(), np.uint8(255 * pictures[3])):
        assert bl.recall(network, image).names == ("image_03",)


def test_bad_input_is_refused(network, pictures):
    with pytest.raises(bl.InputError, match=r"shape \(12, 16\)"):
        bl.recall(network, pictures[0].T)
    with pytest.raises(bl.InputError, match="far outside"):
        bl.recall(network, 255 * pictures)
    with pytest.raises(bl.InputError, match="made by store"):
        bl.recall(Autoassociator(network.encoder, network.decoder), pictures)


def test_commands_store_and_recall_and_overwrite_nothing(invoke, tmp_path, monkeypatch, pictures):
    monkeypatch.chdir(tmp_path)
    np.savez("album.npz", images=pictures, names=["a", "$b$", *"cdefghijkl"])
    write_images(pictures[1] * (np.arange(16) < 8), "torn", ["half"])
    assert "Stored 12 of 12" in invoke("store", "album.npz", "--out", "net", "--updates", 100)
    assert "half.png: settled on $b$" in invoke("recall", "net", "torn/half.png")
    pixels = np.asarray(Image.open("recalled/recalled-half.png")) / 255
    np.testing.assert_allclose(pixels, pictures[1], atol=0.01)
    assert Image.open("recalled/film-strip.png").width > 300

    (row,) = json.loads(invoke("recall", "net", "torn", "--json"))["images"]
    assert (row["stored_image"], row["file"]) == ("$b$", "recalled-2/recalled-half.png")
    for words, message in [
        (("store", "album.npz", "--out", "net"), "exists already"),
        (("store", "album.npz", "--out", "net/other"), "not a folder"),
        (("store", "album.npz", "--out", "other", "--supervised"), "two labels"),
        (("recall", "net", "torn", "--out", "recalled"), "exists already"),
        (("recall", "album.npz", "torn"), "not a network"),
    ]:
        with pytest.raises(bl.InputError, match=message):
            invoke(*words)


def test_recall_takes_colour_and_files_as_store_does(tmp_path):
    Image.new("RGB", (2, 2), "white").save(tmp_path / "white.png")
    colour = np.full((3, 2, 2, 3), 255, np.uint8)
    assert bl.recall(linear_memory(1), colour).names == ("white",) * 3
    assert bl.recall(linear_memory(1), tmp_path / "white.png").names == ("white",)
