import json
import zipfile

import numpy as np
import pytest
import shapely
from roifile import ROI_TYPE, ImagejRoi

from nuseg.data.labels.annotations import read_outlines
from nuseg.data.labels.rasterising import covered, rasterise
from nuseg.data.labels.reading import read_labels, read_mask
from nuseg.errors import NusegError


def box(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def polygon(*rings):
    return {"type": "Polygon", "coordinates": list(rings)}


def feature(geometry, kind="annotation", **more):
    return {"type": "Feature", "geometry": geometry, "properties": {"objectType": kind}, **more}


def geojson(folder, content):
    (folder / "a.geojson").write_text(json.dumps(content))
    return folder / "a.geojson"


def aperio(path, *regions):
    body = "".join(
        f"<Region {attributes}><Vertices>"
        + "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in ring)
        + "</Vertices></Region>"
        for attributes, ring in regions
    )
    path.write_text(
        f"<Annotations><Annotation><Regions>{body}</Regions></Annotation></Annotations>"
    )
    return path


def drawn(path, shape=None):
    return read_labels(path, shape, "complete")


def painted(*boxes, side=20):
    labels = np.zeros((side, side), np.int32)
    for number, left, top, right, bottom in boxes:
        labels[top:bottom, left:right] = number
    return labels


@pytest.mark.parametrize("seed", range(20))
def test_a_pixel_is_inside_when_shapely_says_its_centre_is(seed):
    rng = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 15, endpoint=False)
    spokes = np.column_stack([np.cos(angles), np.sin(angles)])
    centre = rng.uniform(-5, 45, 2)
    rings = [centre + spokes * rng.uniform(*reach, (15, 1)) for reach in ((6, 25), (1, 4))]
    rows, columns = np.indices((30, 40))
    shape = shapely.Polygon(rings[0], rings[1:])
    expected = shapely.contains_xy(shape, columns + 0.5, rows + 0.5)
    np.testing.assert_array_equal(rasterise([rings], (30, 40)), expected)
    np.testing.assert_array_equal(covered([rings, rings], (30, 40)), expected)
    expected = shapely.contains_xy(shape, (columns + 0.5) / 2 + 7, (rows + 0.5) / 2 + 3)
    np.testing.assert_array_equal(rasterise([rings], (30, 40), (7, 3), 2), expected)


@pytest.mark.parametrize("seed", range(10))
def test_outlines_along_pixel_edges_give_back_their_instances(tmp_path, seed):
    ids = np.random.default_rng(seed).choice(4, (12, 15), p=[0.15, 0.55, 0.15, 0.15])
    features = []
    for number in (1, 2, 3):
        rows, columns = np.nonzero(ids == number)
        shape = shapely.union_all(shapely.box(columns, rows, columns + 1, rows + 1))
        features.append(feature(shapely.geometry.mapping(shape), "detection"))
    np.testing.assert_array_equal(drawn(geojson(tmp_path, features), ids.shape), ids)


ONE = feature(polygon(box(2, 3, 8, 7)))


@pytest.mark.parametrize(
    "content",
    [
        {"type": "FeatureCollection", "features": [ONE]},
        [ONE],
        ONE,
        ONE["geometry"],
        {**ONE, "properties": None},
        feature(polygon([[x, y, 0] for x, y in box(2, 3, 8, 7)])),
        feature({"type": "GeometryCollection", "geometries": [ONE["geometry"]]}),
        feature(polygon(box(0, 0, 12, 12)), "cell", nucleusGeometry=ONE["geometry"]),
        [ONE, feature(polygon(box(10, 10, 15, 15)), "cell")],
        [ONE, feature({"type": "Point", "coordinates": [15, 15]}), feature(None)],
        [ONE, feature({"type": "LineString", "coordinates": box(10, 10, 15, 15)})],
        [ONE, feature(polygon(box(0, 0, 20, 20)))],
        [ONE, feature(polygon(box(10, 10, 20, 20)), "tile")],
    ],
)
def test_each_of_qupaths_exports_gives_the_nucleus_alone(tmp_path, content):
    labels = drawn(geojson(tmp_path, content), (20, 20))
    np.testing.assert_array_equal(labels, painted((1, 2, 3, 8, 7)), strict=True)


def test_the_area_drawn_around_nuclei_is_a_region(tmp_path):
    outlines = read_outlines(geojson(tmp_path, [feature(polygon(box(0, 0, 20, 20))), ONE]))
    assert len(outlines.nuclei) == 1
    np.testing.assert_array_equal([r.outline for r in outlines.regions], [[box(0, 0, 20, 20)]])


def test_merged_annotations_are_separate_nuclei(tmp_path):
    merged = {"type": "MultiPolygon", "coordinates": [[box(0, 0, 4, 4)], [box(9, 9, 14, 14)]]}
    labels = drawn(geojson(tmp_path, feature(merged)), (20, 20))
    np.testing.assert_array_equal(labels, painted((1, 0, 0, 4, 4), (2, 9, 9, 14, 14)))


def test_a_file_without_objects_has_no_nuclei(tmp_path):
    assert not drawn(geojson(tmp_path, []), (5, 5)).any()
    assert not drawn(aperio(tmp_path / "a.xml"), (5, 5)).any()


def test_without_a_shape_the_outlines_extent_is_used(tmp_path):
    assert drawn(geojson(tmp_path, ONE)).shape == (7, 8)


def test_outlines_in_a_slides_coordinates_are_refused_for_a_tile(tmp_path):
    with pytest.raises(NusegError, match=r"a\.geojson lie outside its image"):
        drawn(geojson(tmp_path, feature(polygon(box(900, 900, 910, 910)))), (20, 20))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.geojson", json.dumps(ONE)[:-9]),
        ("a.geojson", json.dumps(polygon([[0, 0], [float("nan"), 1], [3, 3]]))),
        ("a.json", '{"images": []}'),
        ("a.xml", "<Annotations><Annotation>"),
        ("a.xml", "<session/>"),
        ("a.zip", "PK"),
        ("a.roi", "Iout"),
        ("a.mat", "MATLAB"),
    ],
)
def test_a_damaged_or_foreign_file_is_named(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(NusegError, match=name):
        drawn(tmp_path / name, (20, 20))


def test_aperio_regions_may_overlap_leave_the_image_or_be_no_polygon(tmp_path):
    path = aperio(
        tmp_path / "a.xml",
        ('Type="0"', box(1, 1, 9, 9)),
        ('Type="0" NegativeROA="1"', box(2, 2, 4, 4)),
        ('Type="0"', [[15, 2], [18, 5]]),
        ('Type="4"', box(1, 12, 5, 18)),
        ('Type="1"', box(7, 7, 12, "12,2")),
        ('Type="0"', box(16, 16, 25, 25)),
    )
    expected = painted((1, 1, 1, 9, 9), (0, 2, 2, 4, 4), (2, 7, 7, 12, 12), (3, 16, 16, 20, 20))
    np.testing.assert_array_equal(drawn(path, (20, 20)), expected)


def test_an_aperio_ellipse_is_given_by_two_corners(tmp_path):
    labels = drawn(aperio(tmp_path / "a.xml", ('Type="2"', [[0, 0], [40, 20]])), (20, 40))
    assert labels.sum() == pytest.approx(np.pi * 20 * 10, rel=0.02)


def test_only_monusegs_files_count_pixels_from_one(tmp_path):
    region = ('Type="0"', box(2.2, 2.2, 6.7, 6.7))
    own = drawn(aperio(tmp_path / "a.xml", region), (20, 20))
    challenge = drawn(aperio(tmp_path / "TCGA-AB-1234-01Z-00-DX1.xml", region), (20, 20))
    np.testing.assert_array_equal(own, painted((1, 2, 2, 7, 7)))
    np.testing.assert_array_equal(challenge, painted((1, 2, 2, 6, 6)))


@pytest.mark.parametrize("patient", ["A7-A13E", "B0-5698", "NH-A8F7"])
def test_monusegs_xml_reproduces_the_challenges_instance_maps(mirror, patient):
    files = list(mirror.glob(f"monuseg/MoNuSegTrainingData/Annotations/*{patient}*.xml"))
    if not files:
        pytest.skip("the mirror lacks MoNuSeg's training XML")
    drawn = read_labels(files[0], (1000, 1000))
    truth = read_labels(next(mirror.glob(f"monuseg/kumar_labels_instance/*{patient}*")))
    assert drawn.max() == truth.max()
    assert ((drawn > 0) & (truth > 0)).sum() / ((drawn > 0) | (truth > 0)).sum() > 0.99


def test_geojson_saved_by_a_windows_editor_is_read(tmp_path):
    (tmp_path / "a.geojson").write_text(json.dumps([ONE], indent=2), "utf-8-sig", newline="\r\n")
    np.testing.assert_array_equal(drawn(tmp_path / "a.geojson", (20, 20)), painted((1, 2, 3, 8, 7)))


def test_asap_polygons_are_put_in_order_and_its_groups_are_classes(tmp_path):
    def annotation(kind, group, ring):
        points = [f'<Coordinate Order="{n}" X="{x}" Y="{y}"/>' for n, (x, y) in enumerate(ring)]
        body = f"<Coordinates>{''.join(points[::2] + points[1::2])}</Coordinates>"
        return f'<Annotation Name="x" Type="{kind}" PartOfGroup="{group}">{body}</Annotation>'

    shapes = [
        annotation("Polygon", "None", box(2, 3, "8,2", 7)[:4]),
        annotation("PointSet", "None", box(10, 10, 15, 15)),
        annotation("Rectangle", "Region*", box(0, 0, 20, 12)[:4]),
    ]
    path = tmp_path / "a.xml"
    path.write_text(
        f"<ASAP_Annotations><Annotations>{''.join(shapes)}</Annotations></ASAP_Annotations>"
    )
    expected = painted((1, 2, 3, 8, 7), (-1, 0, 12, 20, 20))
    np.testing.assert_array_equal(read_labels(path, (20, 20)), expected)
    np.testing.assert_array_equal(read_outlines(path, offset=(2, 1)).nuclei[0][0][0], [0, 2])


def test_imagej_rois_are_read_from_their_zip(tmp_path):
    rois = [
        ImagejRoi.frompoints(box(2, 3, 8, 7)),
        ImagejRoi(roitype=ROI_TYPE.RECT, left=10, top=1, right=14, bottom=4),
        ImagejRoi(roitype=ROI_TYPE.OVAL, left=10, top=10, right=18, bottom=18),
        ImagejRoi(roitype=ROI_TYPE.LINE, x1=0, y1=19, x2=19, y2=19),
    ]
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("__MACOSX/._0.roi", b"litter")
        for number, roi in enumerate(rois):
            archive.writestr(f"{number}.roi", roi.tobytes())
    expected = painted((1, 2, 3, 8, 7), (2, 10, 1, 14, 4))
    expected[np.hypot(*(np.indices((20, 20)) + 0.5 - 14)) < 4] = 3
    np.testing.assert_array_equal(read_mask(tmp_path / "a.zip", (20, 20))[0], expected)


def test_outlines_past_the_limit_are_refused_unread(tmp_path):
    with (tmp_path / "a.geojson").open("wb") as file:
        file.truncate(500_000_001)
    with pytest.raises(NusegError, match="past the limit of 500 MB"):
        read_labels(tmp_path / "a.geojson")


@pytest.mark.parametrize("as_collection", [False, True])
def test_a_measurement_of_nan_hides_no_outline(tmp_path, as_collection):
    # Enough come before it that some have been read by then.
    features = [feature(polygon(box(x, 0, x + 2, 2)), "detection") for x in range(0, 4500, 3)]
    features[1200]["properties"]["measurements"] = {"solidity": float("nan")}
    content = {"type": "FeatureCollection", "features": features} if as_collection else features
    nuclei = read_outlines(geojson(tmp_path, content)).nuclei
    assert [rings[0][0, 0] for rings in nuclei] == list(range(0, 4500, 3))


def test_the_parts_of_a_bare_geometry_are_separate_nuclei(tmp_path):
    parts = [polygon(box(0, 0, 4, 4)), polygon(box(9, 9, 14, 14))]
    path = geojson(tmp_path, {"type": "GeometryCollection", "geometries": parts})
    expected = painted((1, 0, 0, 4, 4), (2, 9, 9, 14, 14))
    np.testing.assert_array_equal(drawn(path, (20, 20)), expected)


def test_a_class_derived_from_ignore_is_ignored(tmp_path):
    nucleus, blur = feature(polygon(box(0, 0, 4, 4))), feature(polygon(box(9, 9, 14, 14)))
    blur["properties"]["classification"] = {"names": ["Ignore*", "Blur"]}
    expected = painted((1, 0, 0, 4, 4), (-1, 9, 9, 14, 14))
    np.testing.assert_array_equal(drawn(geojson(tmp_path, [nucleus, blur]), (20, 20)), expected)


def test_objects_inside_a_hierarchy_are_read(tmp_path):
    parent = feature(polygon(box(0, 0, 90, 90)))
    nuclei = [feature(polygon(box(x, 10, x + 8, 18)), "detection") for x in (10, 30, 50)]
    parent["properties"]["childObjects"] = nuclei
    found = read_outlines(geojson(tmp_path, [parent]))
    assert (len(found.nuclei), len(found.regions)) == (3, 1)


def test_a_nucleus_that_is_both_drawn_and_detected_counts_once_and_as_drawn(tmp_path):
    """The second pair has an IoU of 80/120, and the third of 50/150."""
    drawn = [box(0, 0, 10, 10), box(20, 0, 30, 10), box(40, 0, 50, 10)]
    detected = [box(0, 0, 10, 10), box(22, 0, 32, 10), box(45, 0, 55, 10), box(60, 0, 70, 10)]
    features = [feature(polygon(ring)) for ring in drawn]
    features += [feature(polygon(ring), "detection") for ring in detected]
    nuclei = read_outlines(geojson(tmp_path, features)).nuclei
    assert [outline[0][:, 0].min() for outline in nuclei] == [0, 20, 40, 45, 60]
