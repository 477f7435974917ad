"""Decoding and geometry, against pictures whose right answer is known by construction."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from basinlab import InputError
from basinlab.data.images import decoding, geometry, load_images, preparation, write_images

LEVELS = np.random.default_rng(0).integers(0, 256, (12, 20), dtype=np.uint8)
EYES_HEADER = "file,left_eye_x,left_eye_y,right_eye_x,right_eye_y\n"


def read(path, size=LEVELS.shape):
    return load_images(path, size=size).pixels[0]


def spots(shape, points, width):
    y, x = np.indices(shape)
    return sum(np.exp(-((x - px) ** 2 + (y - py) ** 2) / width**2) for px, py in points)


def centres_of_halves(image):
    y, x = np.indices(image.shape)
    halves = [image * (x < image.shape[1] / 2), image * (x >= image.shape[1] / 2)]
    return [[(half * x).sum() / half.sum(), (half * y).sum() / half.sum()] for half in halves]


@pytest.mark.parametrize(
    ("mode", "format", "name"),
    [
        ("L", "PNG", "a.PNG"),
        ("LA", "PNG", "a.png"),
        ("RGB", "BMP", "a.Bmp"),
        ("RGBA", "TIFF", "a.tif"),
        ("CMYK", "TIFF", "a.tiff"),
        ("P", "GIF", "subject01.happy"),
        ("L", "PPM", "no_extension"),
        ("L", "PNG", "really_a_png.jpg"),
    ],
)
def test_every_mode_and_name_gives_the_same_pixels(tmp_path, mode, format, name):
    Image.fromarray(LEVELS).convert(mode).save(tmp_path / name, format)
    np.testing.assert_allclose(read(tmp_path), LEVELS / 255, atol=1e-6)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
def test_sixteen_bits_keep_their_precision(tmp_path, name):
    levels = LEVELS.astype(np.uint16) * 250 + 7
    Image.fromarray(levels).save(tmp_path / name)
    np.testing.assert_allclose(read(tmp_path), levels / 65535, atol=1e-6)


@pytest.mark.parametrize(("white", "dtype"), [(156, "u1"), (4095, ">u2")])
@pytest.mark.parametrize(("magic", "channels"), [("P5", 1), ("P6", 3)])
def test_netpbm_is_scaled_by_its_own_white(tmp_path, white, dtype, magic, channels):
    levels = LEVELS.astype(int) * white // 255
    header = f"{magic}\n# note\n20 12\n{white}\n".encode()
    content = header + levels.repeat(channels).astype(dtype).tobytes()
    (tmp_path / "a.pnm").write_bytes(content)
    np.testing.assert_allclose(read(tmp_path), levels / white, atol=1e-6)
    (tmp_path / "a.pnm").write_bytes(content[:-9])
    with pytest.raises(InputError, match=r"a\.pnm.*truncated"):
        read(tmp_path)


def test_colour_becomes_luma_and_transparency_white(tmp_path):
    colours = np.array([[[255, 0, 0, 255], [0, 255, 0, 255], [0, 0, 0, 0], [0, 0, 0, 51]]], "u1")
    Image.fromarray(colours).save(tmp_path / "a.png")
    palette = Image.frombytes("P", (4, 1), bytes(range(4)))
    palette.putpalette(colours[..., :3].tobytes())
    palette.save(tmp_path / "b.png", transparency=colours[..., 3].tobytes())
    for source in (tmp_path / "a.png", tmp_path / "b.png", colours[None]):
        np.testing.assert_allclose(read(source, (1, 4)), [[0.299, 0.587, 1, 0.8]], atol=0.003)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        (2, LEVELS[:, ::-1]),
        (3, LEVELS[::-1, ::-1]),
        (6, np.rot90(LEVELS)),
        (8, np.rot90(LEVELS, 3)),
    ],
)
def test_exif_orientation_is_applied_once(tmp_path, name, orientation, stored):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(stored).save(tmp_path / name, exif=exif)
    np.testing.assert_allclose(read(tmp_path), LEVELS / 255, atol=1e-6)


@settings(max_examples=25)
@given(st.floats(15, 130), st.floats(-0.7, 0.7), st.booleans())
def test_eyes_land_on_their_places(distance, angle, swapped):
    half = distance / 2 * np.array([np.cos(angle), np.sin(angle)])
    points = np.add([150.3, 99.6], [-half, half])[:: -1 if swapped else 1]
    grey = spots((210, 280), points, distance / 9).astype(np.float32)
    face = geometry.align(grey, tuple(np.ravel(points)), (50, 50))
    np.testing.assert_allclose(centres_of_halves(face), [[14, 14.5], [35, 14.5]], atol=0.06)


def test_a_large_rotated_jpeg_is_aligned_as_if_decoded_in_full(tmp_path, monkeypatch):
    points = [(250, 420), (560, 380)]
    exif = Image.Exif()
    exif[274] = 6
    stored = np.rot90(255 * spots((1001, 803), points, 35)).round().astype("u1")
    Image.fromarray(stored).convert("RGB").save(tmp_path / "a.jpg", exif=exif, quality=95)
    (tmp_path / "labels.csv").write_text(EYES_HEADER + "a.jpg,250,420,560,380")
    quick = read(tmp_path, 50)
    np.testing.assert_allclose(centres_of_halves(quick), [[14, 14.5], [35, 14.5]], atol=0.06)
    monkeypatch.setattr(preparation, "OVERSAMPLING", 1000)
    assert 0 < abs(quick - read(tmp_path, 50)).max() < 0.02


def test_fine_detail_is_averaged_and_the_border_repeats():
    stripes = np.tile(np.float32([0, 1]), (300, 150))
    assert abs(geometry.align(stripes, (100, 120, 190, 125), (50, 50)) - 0.5).max() < 0.02
    plain = np.full((40, 40), 0.7, np.float32)
    np.testing.assert_allclose(geometry.align(plain, (2, 2, 38, 9), (30, 50)), 0.7, atol=1e-6)


def test_without_eyes_the_centre_is_cropped_not_squeezed(tmp_path):
    write_images(spots((100, 300), [(129.5, 49.5), (169.5, 29.5)], 6), tmp_path)
    images = load_images(tmp_path, size=50)
    expected = [[14.5, 24.5], [34.5, 14.5]]
    np.testing.assert_allclose(centres_of_halves(images.pixels[0]), expected, atol=0.05)
    assert "Did not align 1 image" in images.notes[0]
    assert "aligned" not in images.description


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF", "GIF"])
@pytest.mark.parametrize("share", [0, 0.1, 0.7])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_cut_file_is_named(tmp_path, format, share):
    content = io.BytesIO()
    Image.fromarray(np.tile(LEVELS, (4, 4))).save(content, format)
    (tmp_path / "cut.png").write_bytes(content.getvalue()[: int(share * content.tell())])
    with pytest.raises(InputError, match=r"cut\.png"):
        load_images(tmp_path)


def test_stacks_and_oversized_files_are_refused(tmp_path, monkeypatch):
    first, second = Image.fromarray(LEVELS), Image.fromarray(255 - LEVELS)
    first.save(tmp_path / "a.tif", save_all=True, append_images=[second])
    with pytest.raises(InputError, match="several frames"):
        load_images(tmp_path)
    with pytest.raises(InputError, match="over the limit"):
        load_images(tmp_path, size=30_000)
    monkeypatch.setattr(decoding, "MAX_FILE_PIXELS", 100)
    with pytest.raises(InputError, match="megapixels"):
        load_images(tmp_path)


def test_written_images_come_back_unchanged_and_are_never_replaced(tmp_path):
    pixels = np.stack([LEVELS, 255 - LEVELS, LEVELS // 2]) / np.float32(255)
    paths = write_images(pixels, tmp_path, ["../x/a.jpg", "s1.happy", "S1.happy.png"])
    assert [path.name for path in paths] == ["_x_a.png", "s1.happy.png", "S1.happy_2.png"]
    np.testing.assert_array_equal(load_images(paths, size=LEVELS.shape).pixels, pixels)
    with pytest.raises(InputError, match="overwrite"):
        write_images(pixels[:2], tmp_path, ["new", "s1.happy"])
    with pytest.raises(InputError, match="NaN"):
        write_images(pixels * np.nan, tmp_path)
    assert set(tmp_path.iterdir()) == set(paths)


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x: x,
        lambda x: x / 255,
        lambda x: x.astype(float),
        lambda x: x.astype(">u2") * np.uint16(257),
        lambda x: np.asfortranarray(x),
        lambda x: x[..., None].repeat(3, axis=3),
        lambda x: x[:, None],
        lambda x: x.reshape(2, -1),
    ],
)
def test_arrays_in_any_arrangement_keep_their_size(tmp_path, arrange):
    levels = np.stack([LEVELS[:, :12], LEVELS[:, 8:]])
    np.save(tmp_path / "a.npy", arrange(levels))
    np.testing.assert_allclose(load_images(tmp_path / "a.npy").pixels, levels / 255, atol=1e-6)


def test_an_archive_gives_labels_and_people(tmp_path):
    np.savez(tmp_path / "a.npz", X=np.stack([LEVELS, LEVELS // 2]), y=[1.0, 2], people=[b"a", b"b"])
    images = load_images(tmp_path / "a.npz", size=(6, 10))
    assert (images.pixels.shape, images.labels) == ((2, 6, 10), ("1", "2"))
    assert images.people == ("a", "b")


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": np.array([{}, {}])}, "Python objects"),
        ({"x": np.full((2, 5, 5), np.nan)}, "NaN"),
        ({"x": np.full((2, 5, 5), -1.0)}, "from -1"),
        ({"x": np.full((2, 5, 5), 1.4)}, "black and white are unclear"),
        ({"x": np.zeros((7, 600))}, "Cannot tell how"),
        ({"x": np.zeros((0, 5, 5))}, "no images"),
        ({"x": np.zeros((2, 5, 5)), "y": np.zeros(3)}, "labels"),
        ({"a": np.zeros((2, 5, 5)), "b": np.zeros((2, 5, 5))}, "which array"),
    ],
)
def test_unclear_arrays_are_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        load_images(tmp_path / "a.npz")


def test_a_white_icon_does_not_vanish_on_its_background(tmp_path):
    shape = np.eye(4, dtype=np.uint8)
    Image.fromarray(np.dstack([shape * 0 + 255, shape * 255])).save(tmp_path / "icon.png")
    assert (read(tmp_path / "icon.png", 4) == shape).all()


@pytest.mark.parametrize("name", ["word.png", "word.jpg", "word.tif"])
@pytest.mark.parametrize(("orientation", "shape"), [(1, (25, 100)), (6, (100, 25))])
def test_long_pictures_keep_their_shape(tmp_path, name, orientation, shape):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("L", (160, 40)).save(tmp_path / name, exif=exif)
    assert load_images(tmp_path).pixels.shape[1:] == shape
