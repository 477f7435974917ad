import shutil

import numpy as np
import pytest
from PIL import Image

from basinlab import InputError
from basinlab.data.images import detector, load_images, write_synthetic_ckplus

HEADER = "file,label,person,left_eye_x,left_eye_y,right_eye_x,right_eye_y\n"


def make(folder, *names):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        levels = np.random.default_rng(seed).integers(0, 256, (30, 30), dtype=np.uint8)
        Image.fromarray(levels).save(folder / name, "PNG")
    return folder


def test_subfolders_give_labels_and_clutter_is_skipped(tmp_path):
    make(tmp_path, "set/sad/b.png", "set/sad/B2.png", "set/شاد/a.png", "set/sad/c.bad")
    make(tmp_path, "set/sad/._b.png", ".cache/a.png", "__MACOSX/set/a.png")
    (tmp_path / "README").write_text("Plain text")
    (tmp_path / "set/sad/loop").symlink_to(tmp_path)
    images = load_images(tmp_path)
    assert images.names == ("set/sad/B2.png", "set/sad/b.png", "set/شاد/a.png")
    assert (images.labels, images.people) == (("sad", "sad", "شاد"), None)
    assert "README, set/sad/c.bad" in images.notes[0]


@pytest.mark.parametrize(
    ("pattern", "name", "person", "label"),
    [
        ("{person}.{label}", "subject01.happy", "subject01", "happy"),
        ("{person}.{label}", "subject01.happy.GIF", "subject01", "happy"),
        ("{person}.{label}", "subject01.bad", "subject01", "bad"),
        ("{person}_{label}.png", "x/ann_sad.PNG", "ann", "sad"),
        ("{person}_{label}_{eyes}", "ann_sad_open_2.png", "ann", "sad"),
        ("{person}.{label:2}{take}.{n}", "KA.AN1.39.tiff", "KA", "AN"),
        ("{session:1}{person:3}{label:2}{pose}", "AF01ANS.JPG", "F01", "AN"),
        ("{label}_front/{person}_{}", "all/smiling_front/001_08.jpg", "001", "smiling"),
    ],
)
def test_patterns(tmp_path, pattern, name, person, label):
    images = load_images(make(tmp_path, name, "z.gif"), pattern=pattern)
    assert (images.people, images.labels) == ((person,), (label,))
    assert "z.gif" in images.notes[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pattern": "{person}_{label}_{take}"}, "mary_ann_sad_1.*several ways"),
        ({"pattern": "{person}_{label}"}, "several ways"),
        ({"pattern": "{person}-{label}"}, "fits no image"),
        ({"pattern": "{persn}_{lable}"}, "needs"),
        ({"pattern": "{person}_{label"}, "brace"),
        ({"exclude": ["bob_sad_2"]}, "Did you mean 'bob_sad_1.png'"),
        ({"labels": ["sad"]}, "none has one"),
        ({"pattern": "{person}_{}", "people": ["bop"]}, "Did you mean 'bob'"),
        ({"pattern": "{person}_{}", "people": 3}, "2 are in this set"),
        ({"align": "detekt"}, "Did you mean 'detect'"),
        ({"size": (50, 0)}, "size must be"),
    ],
)
def test_bad_settings_name_their_cause(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        load_images(make(tmp_path, "bob_sad_1.png", "mary_ann_sad_1.png"), **options)


def test_absent_sources_are_named(tmp_path):
    for source in (tmp_path / "gone", [tmp_path / "gone.png"], tmp_path / "gone.npy"):
        with pytest.raises(InputError, match="gone"):
            load_images(source)
    with pytest.raises(InputError, match="no images"):
        load_images(tmp_path)


def test_exclusion_takes_short_names_and_spares_reading(tmp_path):
    make(tmp_path, "a/1.png", "b/1.png", "b/2.png")
    (tmp_path / "b/broken.png").write_text("")
    assert load_images(tmp_path, exclude=["broken", "a/1"]).names == ("b/1.png", "b/2.png")
    with pytest.raises(InputError, match="which is meant"):
        load_images(tmp_path, exclude="1.png")


def test_a_table_from_a_spreadsheet_equals_a_clean_one(tmp_path):
    make(tmp_path, "x/a.png", "x/b.png", "unlisted.png")
    table = tmp_path / "labels.csv"
    table.write_text(HEADER + "x/a.png,sad,007,8.5,9,20,10\nx/b.png,sad,010,8,9,21,9\n")
    clean = load_images(tmp_path)
    assert clean.people == ("007", "010")
    assert "unlisted.png" in clean.notes[0]
    table.unlink()
    (tmp_path / "Labels.CSV").write_text(
        "Our faces\n\nFile;Label;Subject;Left eye X;Left eye Y;Right eye X;Right eye Y\n"
        "B.PNG;Sad;010;8;9;21;9\n;;;;;;\n.\\x\\a.png;sad ;007;8,5;9;20;10\n",
        encoding="utf-8-sig",
    )
    assert load_images(tmp_path).fingerprint == clean.fingerprint


def test_a_photograph_is_aligned_alike_alone_and_in_its_set(tmp_path):
    make(tmp_path, "x/a.png", "x/copy.png")
    (tmp_path / "labels.csv").write_text(HEADER + "x/a.png,sad,1,8,9,20,10\nx/copy.png,sad,2,,,,")
    whole = load_images(tmp_path, size=30)
    assert "1 of them not aligned" in whole.description
    for part in (tmp_path / "x", [tmp_path / "x/a.png", tmp_path / "x/copy.png"]):
        np.testing.assert_array_equal(load_images(part, size=30).pixels, whole.pixels)
    unaligned = load_images(tmp_path, size=30, align="none").pixels
    assert (unaligned == whole.pixels).all(axis=(1, 2)).tolist() == [False, True]


@pytest.mark.parametrize("others", [["faces/a.png"], []])
def test_a_table_above_lends_no_eyes_to_strangers(tmp_path, others):
    make(tmp_path, "letters/A.png", *others)
    plain = load_images(tmp_path / "letters")
    (tmp_path / "labels.csv").write_text(HEADER + "a.png,sad,1,8,9,20,10\nb.png,sad,2,8,9,20,10")
    assert load_images(tmp_path / "letters").fingerprint == plain.fingerprint


def test_twelve_bit_data_is_pointed_out(tmp_path):
    Image.fromarray(np.arange(4096, dtype=np.uint16).reshape(64, 64)).save(tmp_path / "dark.png")
    make(tmp_path, "light.png")
    assert "Nearly black: dark.png." in " ".join(load_images(tmp_path).notes)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("gone.png,sad,2,,,,", "not found: gone.png"),
        ("a.png,happy,1,,,,", "twice"),
        ("b.png,,2,,,,", "No label is given for b.png"),
        (",sad,2,,,,", "Row 3.*no file"),
        ("b.png,sad,2,8,9,,", "Row 3.*all four"),
        ("b.png,sad,2,8,9,far,9", "far"),
        ("b.png,sad,2,80,90,200,90", r"b\.png.*30x30"),
        ("b.png,sad,2,0.3,0.4,0.6,0.4", "in pixels"),
    ],
)
def test_faulty_rows_are_named(tmp_path, row, cause):
    (make(tmp_path, "a.png", "b.png") / "labels.csv").write_text(f"{HEADER}a.png,sad,1,,,,\n{row}")
    with pytest.raises(InputError, match=cause):
        load_images(tmp_path)


@pytest.fixture(scope="module")
def written_tree(tmp_path_factory):
    return write_synthetic_ckplus(tmp_path_factory.mktemp("ck"), people=2)


@pytest.fixture
def tree(written_tree, tmp_path):
    return shutil.copytree(written_tree, tmp_path / "ck")


def test_a_ckplus_tree_gives_back_the_faces_written_to_it(written_tree):
    drawn = load_images("synthetic-faces", people=2)
    for folder in (written_tree, written_tree / "cohn-kanade-images"):
        loaded = load_images(folder)
        assert loaded.names == tuple(f"{name}.png" for name in drawn.names)
        assert (loaded.labels, loaded.people) == (drawn.labels, drawn.people)
        assert ((loaded.pixels - drawn.pixels) ** 2).mean(axis=(1, 2)).max() < 4e-4
        assert "synthetic" in loaded.description
    assert [name[-5] for name in loaded.names[:6]] == list("156781")
    assert loaded.labels[:6] == ("neutral", *["anger"] * 4, "neutral")
    with pytest.raises(InputError, match="in use"):
        write_synthetic_ckplus(written_tree)


def test_ckplus_as_downloaded(tree):
    next((tree / "Emotion/S001/004").iterdir()).unlink()
    next((tree / "Emotion/S001/002").iterdir()).write_text("   2.0000000e+00\n")
    (tree / "Landmarks/S001/001/S001_001_00000006_landmarks.txt").unlink()
    (tree / "Landmarks/S001/001/S001_001_00000000_landmarks.txt").write_text("no such frame")
    (tree / "cohn-kanade-images/S001/001/._S001_001_00000001.png").write_text("")
    (tree / "Emotion_labels").mkdir()
    (tree / "Emotion").rename(tree / "Emotion_labels/Emotion")
    images = load_images(tree)
    assert {name[:8] for name in images.names if name < "S002"} == {
        f"S001_00{number}" for number in (1, 2, 3, 5, 6)
    }
    assert "contempt" not in images.labels
    assert images.description.endswith("aligned by the eyes.")
    assert "S001_004" in images.notes[1]
    assert "S001_001_00000006" in images.notes[2]
    assert len(load_images(tree, labels="contempt")) == 4
    subset = load_images(tree, people=1, labels=["neutral", "happy", "surprise"])
    assert set(subset.people) == {"S002"}  # the first has no labelled smile


def test_ckplus_without_its_annotations_says_so(tree):
    next((tree / "Emotion/S001/002").iterdir()).write_text("9")
    with pytest.raises(InputError, match=r"S001_002.*code 9"):
        load_images(tree)
    shutil.rmtree(tree / "Landmarks")
    shutil.rmtree(tree / "Emotion")
    images = load_images(tree)
    assert images.labels is None
    assert "No Emotion folder" in images.notes[1]
    assert "Did not align 59 images" in images.notes[2]


def test_the_detector_is_used_only_when_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(detector, "find_spec", lambda name: None)
    assert len(load_images(make(tmp_path, "a.png"))) == 1
    with pytest.raises(InputError, match=r"basinlab\[eyes\]"):
        load_images(tmp_path, align="detect")


def test_the_detector_agrees_with_the_table_and_names_its_failures(shared_data, tmp_path):
    pytest.importorskip("dlib")
    photographs = sorted((shared_data / "london").glob("*/*.jpg"))[::60]
    copies = [shutil.copy(path, tmp_path) for path in photographs]
    make(tmp_path, "noise.png")
    found = load_images([tmp_path / "noise.png", *copies], align="detect")
    assert found.names == tuple(path.name for path in photographs)
    assert "no face: noise.png" in found.notes[-1]
    assert ((found.pixels - load_images(photographs).pixels) ** 2).mean() < 0.002


def test_london(shared_data):
    images = load_images(shared_data / "london")
    assert images.pixels.shape == (204, 50, 50)
    assert images.duplicates == ()
    sides = images.split(0.2, np.random.default_rng(0))
    assert [len(set(images.select(side).people)) for side in sides] == [81, 21]


def test_cmu(shared_data):
    images = load_images(shared_data / "cmu", pattern="{person}_{pose}_{label}_{eyes}_2")
    assert (len(images), len(set(images.people))) == (624, 20)
    assert set(images.labels) == {"angry", "happy", "neutral", "sad"}
    assert "Skipped 16 files" in images.notes[0]
