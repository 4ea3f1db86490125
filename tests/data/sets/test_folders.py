import pytest
from PIL import Image

from nuseg.data.sets.opening import open_dataset, survey
from nuseg.errors import NusegError


def pairs(root):
    return {s.image.name: s.mask and s.mask.name for s in open_dataset(root).samples}


def test_files_pair_by_stem_and_never_by_position(make_folder):
    expected = {
        "1.tif": "1.TIFF",
        "10.png": "10_mask.png",
        "2.TIFF": "2_label.tif",
        "B.jpg": "b-Labels.png",
        "c_image.png": "c_mask.png",
        "d.v2.png": "d.v2.png",
        "e.png": None,
        "f.ome.tif": "f.tif.png",
        "caf\u00e9.png": "cafe\u0301.png",
    }
    masks = [f"Masks/{name}" for name in expected.values() if name]
    root = make_folder(*(f"Images/{name}" for name in expected), *masks)
    for folder in ("Images", "Masks"):
        (root / folder / "__MACOSX").mkdir()
        for litter in ("._1.png", "Thumbs.db", ".DS_Store"):
            (root / folder / litter).write_bytes(b"\0")
    assert pairs(root) == expected
    assert survey(root).notes == []


def test_unmatched_files_and_duplicate_stems_are_all_named(make_folder):
    root = make_folder(
        *("images/a.tif", "images/a.TIFF", "images/b.png"),
        *("masks/b.png", "masks/b_mask.png", "masks/stray.png"),
    )
    with pytest.raises(NusegError, match="3 problems") as raised:
        open_dataset(root)
    for name in ("a.tif", "a.TIFF", "b_mask.png", "stray.png"):
        assert name in str(raised.value)


def test_a_bare_folder_or_one_image_is_an_unlabelled_set(make_folder):
    root = make_folder("b.png", "a.jpg")
    (root / "a.xml").write_text("<Annotations/>")
    assert pairs(root) == {"a.jpg": None, "b.png": None}
    assert "a.xml" in survey(root).notes[0]
    assert pairs(root / "b.png") == {"b.png": None}


def test_a_mask_beside_its_image_is_not_taken_for_tissue(make_folder):
    assert pairs(make_folder("a.png", "a_mask.png")) == {"a.png": "a_mask.png"}


def test_the_sheet_may_name_files_in_any_way(make_folder):
    root = make_folder(
        *("images/a.png", "images/b.png", "images/c.png", "images/deep/d.png", "images/e.png"),
        *("masks/first.png", "masks/b.png", "masks/third.png", "other_masks/d.png"),
        sheet="image,mask\nA.PNG,first\nb,\nimages\\c.png,masks\\third.png\n"
        "deep/d.png,other_masks/d.png\nC:\\Users\\me\\e.png,\n",
    )
    assert list(pairs(root).values()) == ["first.png", "b.png", "third.png", "d.png", None]


def test_a_mask_that_the_sheet_names_is_not_also_an_image(make_folder):
    root = make_folder("a.png", "mask1.png", sheet="image,mask\na.png,mask1.png\n")
    assert pairs(root) == {"a.png": "mask1.png"}


def test_the_sheets_pixel_size_overrides_the_files(make_folder):
    root = make_folder("c.png", sheet="image,mpp\na,0.3\nb,\n")
    for name in ("a.png", "b.png"):
        Image.new("RGB", (8, 8)).save(root / name, dpi=(50_800, 50_800))
    assert [sample.mpp for sample in open_dataset(root).samples] == [0.3, 0.5, None]


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("image\na\nb\nghost\n", "line 4 names the image 'ghost'"),
        ("image,mask\na,ghost\nb,\n", "line 2 names the mask 'ghost'"),
        ("image,mask\na,a\nb,a\n", "already the mask of a.png"),
        ("image,patient\na,1\nb,2\na,3\n", "line 4 names a.png a second time"),
        ("image,patient\na,1\nb,\n", "a patient for some images, but not for b.png"),
        ("image,split\na,test\n", r"a split for some images, but not for b.png \(no row\)"),
    ],
)
def test_a_sheet_that_disagrees_with_the_files_is_refused(make_folder, sheet, message):
    with pytest.raises(NusegError, match=message):
        open_dataset(make_folder("images/a.png", "images/b.png", "masks/a.png", sheet=sheet))


def test_a_workbook_is_not_silently_ignored(make_folder):
    root = make_folder("a.png")
    (root / "samples.xlsx").touch()
    with pytest.raises(NusegError, match=r"samples\.xlsx is not read"):
        open_dataset(root)


@pytest.mark.parametrize(
    ("name", "message"),
    [("monoseg", "Did you mean 'monuseg'"), ("kirc", "no public download"), ("", "empty")],
)
def test_a_name_that_means_nothing_is_explained(name, message):
    with pytest.raises(NusegError, match=message):
        open_dataset(name)


def test_an_empty_folder_says_where_images_go(make_folder):
    with pytest.raises(NusegError, match="holds no PNG"):
        open_dataset(make_folder("nested/a.png"))


def test_a_path_means_the_folder_even_with_a_built_in_name(make_folder, monkeypatch):
    monkeypatch.chdir(make_folder("demo_a/x.png"))
    assert pairs("./demo_a") == {"x.png": None}
    assert open_dataset("demo_a").generated
