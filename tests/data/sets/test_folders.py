import pytest
from PIL import Image

from nuseg.data.sets.folders import survey_folder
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
        open_dataset(make_folder("masks/a.png"))


def test_a_path_means_the_folder_even_with_a_built_in_name(make_folder, monkeypatch):
    monkeypatch.chdir(make_folder("demo_a/x.png"))
    assert pairs("./demo_a") == {"x.png": None}
    assert open_dataset("demo_a").generated


def names(found):
    return {s.name: (s.case, s.mask and s.mask.name) for s in found.dataset.samples}


def unread(found, root):
    return [path.relative_to(root).as_posix() for path in found.unread]


def test_each_folder_below_is_a_case_with_its_own_layout(make_folder):
    root = make_folder(
        *("top.png", "A/HE.png", "A/HE_cp_masks.png", "B/x/images/HE.png", "B/x/masks/HE.png"),
        *("B/x/beside.png", "images/C/HE.png", "D/HE.png"),
    )
    (root / "B/x/samples.csv").write_text("image,mpp\nHE,0.5\nbeside,0.3\n")
    found = survey(root)
    assert names(found) == {
        "A/HE": ("A", "HE_cp_masks.png"),
        "B/x/HE": ("B/x", "HE.png"),
        "B/x/beside": ("B/x", None),
        "C/HE": ("C", None),
        "D/HE": ("D", None),
        "top": ("", None),
    }
    assert [sample.mpp for sample in found.dataset.samples] == [None, 0.5, 0.3, None, None, None]
    assert (found.problems, found.unread) == ([], [])


def test_masks_pair_within_their_case(make_folder):
    root = make_folder("images/A/HE.png", "images/B/HE.png", "masks/B/HE.png")
    assert names(survey(root)) == {"A/HE": ("A", None), "B/HE": ("B", "HE.png")}


@pytest.mark.parametrize("row", ["B/HE.png", "b/he", "B\\HE.png", "D:\\study\\B\\HE.png"])
def test_a_sheet_tells_namesakes_apart_by_their_folders(make_folder, row):
    root = make_folder("A/HE.png", "B/HE.png", sheet=f"image,mpp\n{row},0.5\n")
    assert [sample.mpp for sample in open_dataset(root).samples] == [None, 0.5]


def test_a_row_that_fits_several_cases_is_refused(make_folder):
    found = survey(make_folder("A/HE.png", "B/HE.png", sheet="image,mpp\nHE.png,0.5\n"))
    assert found.sheet_problems == found.problems
    assert "Write its folder before it" in found.problems[0]


def test_folders_that_programs_fill_are_not_searched(make_folder):
    inside = ("out/overlays", "model", "project/data/1", "s", "_v_/stack1", "later")
    root = make_folder("a.png", *(f"{folder}/b.png" for folder in inside))
    (root / "out/.nuseg").mkdir()
    for file in ("model/weights.safetensors", "project/p.qpproj", "s.mrxs", "v.vsi"):
        (root / file).touch()
    found = survey_folder(root, skip=[root / "later", root / "not yet"])
    assert list(names(found)) == ["a", "s"]
    assert unread(found, root) == ["project/p.qpproj", "v.vsi"]


def test_loops_of_links_end_and_nothing_is_found_twice(make_folder, tmp_path):
    root = make_folder("B/a.png", "../elsewhere/b.png", "../sibling/c.png")
    for link, target in (("B/loop", root), ("up", tmp_path), ("A", "B"), ("far", "../elsewhere")):
        (root / link).symlink_to(target)
    (tmp_path / "elsewhere/back").symlink_to(root / "far")
    assert list(names(survey(root))) == ["B/a", "far/b"]


def test_a_mask_is_never_tissue_and_whatever_is_not_used_is_named(make_folder):
    root = make_folder("Slide_01/a.png", "GT_01/a.png", "b_mask.png", "Slide_01/a_flows.tif")
    (root / "expert").mkdir()
    (root / "expert/a.png").write_bytes((root / "b_mask.png").read_bytes())
    (root / "notes.docx").touch()
    found = survey(root)
    assert list(names(found)) == ["Slide_01/a"]
    left = ["GT_01/a.png", "Slide_01/a_flows.tif", "b_mask.png", "expert/a.png", "notes.docx"]
    assert unread(found, root) == left
    assert ", ".join(left) in found.notes[0]


def test_pictures_in_a_third_folder_of_a_data_set_are_named_and_not_learnt(make_folder):
    root = make_folder("Images/a.png", "Labels/a_mask.png", "Viewed/a.png", "more/images/b.png")
    found = survey(root)
    assert list(names(found)) == ["a", "more/b"]
    assert unread(found, root) == ["Viewed/a.png"]


@pytest.mark.parametrize("name", ["a-lbl", "a_Object Identities", "binary a", "mask_1"])
def test_a_mask_of_another_program_s_naming_is_not_taken_for_tissue(make_folder, name):
    root = make_folder("a.png", "a_2.png", "mask.png")
    (root / "mask.png").rename(root / f"{name}.png")
    assert pairs(root) == {"a.png": None, "a_2.png": None}
    assert f"not read: {name}.png" in survey(root).notes[0]


def test_a_link_into_a_hidden_folder_is_followed(make_folder):
    root = make_folder("a.png", ".store/1/b.png")
    (root / "B").symlink_to(".store/1")
    assert [sample.name for sample in open_dataset(root).samples] == ["B/b", "a"]
