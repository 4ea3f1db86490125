import pytest

from nuseg.data.sets import sheet
from nuseg.data.sets.sheet import read_sheet
from nuseg.errors import NusegError

CLEAN = "image,patient,split,mpp\na.png,Zoë 1,train,0.25\nb.png,Zoë 1,validation,0.5\n"
SAVED = {
    "clean": CLEAN,
    "excel_utf8": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old_mac": CLEAN.replace("\n", "\r"),
    "decimal_commas": CLEAN.replace(",", ";").replace("0.", "0,"),
    "tabs": CLEAN.replace(",", "\t"),
    "separator_line": "sep=;\n" + CLEAN.replace(",", ";"),
    "titled": "Image\nBreast cohort, March,,\n\n" + CLEAN,
    "empty_rows": CLEAN.replace("\n", ",,\n,,,,,\n\n"),
    "spaced": CLEAN.replace(",", " , "),
    "quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "repeated_header": CLEAN.replace("b.png", "image,patient,split,mpp\nb.png"),
    "typed": "File name,Patient ID,SPLIT,MPP (µm)\na.png,Zoë 1,Training,.25 µm\n"
    "b.png,ZOË  1,Val,0.50um/px",
    "more_columns": ',mpp,notes,slide,split,patient,image\n0,0.25,"x, y",s,train,Zoë 1,a.png\n'
    "1,0.5,,s,validation,Zoë 1,b.png\n",
}


def read(folder, text):
    (folder / "samples.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_sheet(folder / "samples.csv")


@pytest.mark.parametrize("form", SAVED)
def test_a_sheet_reads_the_same_however_it_was_saved(tmp_path, form):
    rows, problems = read(tmp_path, SAVED[form])
    assert problems == []
    assert [(row.image, row.patient, row.split, row.mpp) for row in rows] == [
        ("a.png", "Zoë 1", "train", 0.25),
        ("b.png", "Zoë 1", "validation", 0.5),
    ]


def test_patients_stay_text(tmp_path):
    rows, _ = read(tmp_path, "image,patient\na,007\nb,7\nc,1e3\nd,'=x\n")
    assert [row.patient for row in rows] == ["007", "7", "1e3", "=x"]


def test_every_bad_cell_is_named_with_its_line(tmp_path):
    _, problems = read(tmp_path, "Title\nimage,split,mpp\na,tset,40\n\n,train,1\nb,test,40x\n")
    expected = [
        "line 3 has the split 'tset'",
        "line 3 has the mpp '40'",
        "line 5 names no image",
        "line 6 has the mpp '40x'",
    ]
    assert all(part in problem for part, problem in zip(expected, problems, strict=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.png,1\nb.png,2\n", "no column named 'image'"),
        ("image,patinet\na,1\n", "Did you mean 'patient'"),
        ("image,patient,Patient\na,1,2\n", "columns 'patient' and 'Patient'"),
        ("image,mpp\na,0,25\n", "line 2 has more cells than the header"),
        ('image,patient\na,"1\nb,2\n', "stray quote"),
        (CLEAN.encode("cp1252"), "Save it as 'CSV UTF-8'"),
        (CLEAN.encode("utf-16"), "Save it as 'CSV UTF-8'"),
    ],
)
def test_an_ambiguous_sheet_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(NusegError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_BYTES"])
def test_a_sheet_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(sheet, limit, 10)
    with pytest.raises(NusegError, match="past the limit"):
        read(tmp_path, "image\n" + "a\n" * 11)


@pytest.mark.parametrize(
    "heading",
    [
        "pixel_size_um",
        "um_per_px",
        "µm/pixel",
        "MicronsPerPixel",
        "mpp_x",
        "pixel-spacing",
        "PhysicalSizeX",
        "Resolution (µm/px)",
        "Pixel size [microns]",
        "scale (um per pixel)",
    ],
)
def test_the_pixel_size_is_found_under_its_usual_headings(tmp_path, heading):
    rows, _ = read(tmp_path, f"image,width_px,{heading}\na,1,0.5\n")
    assert rows[0].mpp == 0.5


@pytest.mark.parametrize("heading", ["px_per_um", "resolution", "scale", "pixel_size_nm"])
def test_a_heading_that_may_be_the_pixel_size_is_not_ignored(tmp_path, heading):
    with pytest.raises(NusegError, match=f"'{heading}', which may be the pixel size"):
        read(tmp_path, f"image,{heading}\na,2\n")
    assert read(tmp_path, f"image,{heading},mpp\na,2,0.5\n")[0][0].mpp == 0.5


def test_the_kind_of_mask_is_one_of_the_known(tmp_path):
    rows, problems = read(tmp_path, "image,Mask kind\na,Border\nb,\nc,instance\n")
    assert [row.mask_kind for row in rows] == ["border", None, None]
    assert "line 4: Unknown mask_kind 'instance'. Did you mean 'instances'?" in problems[0]
