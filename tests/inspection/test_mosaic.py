"""Orthomosaics, with windows small enough that a test image has several."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio
from rasterio.crs import CRS
from rasterio.transform import Affine

from benchmarks.mosaics import UTM_TRANSFORM, render_tile
from crackseg import Model
from crackseg.inspection import inspect_images
from crackseg.inspection.ground_scale import calibrate_from_georeference
from crackseg.io import formats, geotiff
from crackseg.io.images import load_image
from crackseg.io.mask_metadata import is_unreviewed_prediction
from crackseg.io.output_directory import OutputDirectory
from crackseg.measure import refinement
from tests.helpers import compute_mask_f1, read_directory_contents, run_cli, save_image
from tests.inspection.review.survey import (
    build_entry,
    create_model,
    get_sizes,
    run_inspect,
    save_review,
)

BANDS = np.tile(render_tile(256), 3)  # the crack runs along a seam, and across five others


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(geotiff, "CORE_SIZE_PX", 128)
    monkeypatch.setattr(geotiff, "MARGIN_PX", 64)


def write_geotiff(path, bands=BANDS, valid_mask=None, **options):
    Path(path).parent.mkdir(exist_ok=True)
    count, height, width = bands.shape
    options = {"crs": "EPSG:32632", "transform": UTM_TRANSFORM, "dtype": bands.dtype} | options
    with rasterio.open(path, "w", "GTiff", width, height, count, **options) as dataset:
        dataset.write(bands)
        if valid_mask is not None:
            dataset.write_mask(valid_mask)
    return Path(path)


def read_layer(path, layer):
    metadata, _, geometries, columns = pyogrio.raw.read(path, layer=layer)
    return metadata["crs"], geometries, dict(zip(metadata["fields"], columns, strict=True))


def generate_encodings():
    is_valid = np.ones(BANDS.shape[1:], bool)
    is_valid[:, :300] = False
    deep = BANDS.astype(np.uint16) * 16
    deep[:, :, 600:] //= 8  # windows that would have another range of their own
    yield BANDS, {"compress": "lzw"}
    yield BANDS[:1], {"tiled": True, "photometric": "miniswhite"}
    yield BANDS, {"valid_mask": is_valid, "interleave": "band"}
    yield np.vstack([BANDS, 255 * is_valid[None].astype(np.uint8)]), {"alpha": "yes"}
    yield deep * is_valid, {"nodata": 0, "tiled": True, "compress": "deflate", "predictor": 2}
    yield BANDS * (np.arange(768) >= 256), {"tiled": True, "sparse_ok": True}
    yield np.where(is_valid, BANDS / 255, np.nan).astype(np.float32), {}


@pytest.mark.parametrize(("bands", "options"), [*generate_encodings()])
def test_windows_decode_as_the_whole_file_does(bands, options):
    path = write_geotiff("deck.tif", bands, **options)
    pixels, visit_counts = np.zeros((256, 768, 3), np.uint8), np.zeros((256, 768), int)

    def paste_core(window, decoded):
        pixels[window.core] = decoded.pixels[window.inner]
        is_valid = decoded.valid_mask
        visit_counts[window.core] += 1 if is_valid is None else is_valid[window.inner]

    with geotiff.open_mosaic(path, OutputDirectory(Path())) as mosaic:
        mosaic.map_windows(paste_core)
    expected = load_image(path)
    is_valid = np.broadcast_to(
        True if expected.valid_mask is None else expected.valid_mask, (256, 768)
    )
    assert np.array_equal(visit_counts, is_valid)
    assert np.array_equal(pixels[is_valid], expected.pixels[is_valid])


@pytest.mark.parametrize(
    ("crs", "transform", "expected_mm"),
    [
        ("EPSG:32632", UTM_TRANSFORM @ Affine.rotation(30), (2, 2)),
        ("EPSG:32632", UTM_TRANSFORM @ Affine.rotation(90) @ Affine.scale(1, 3), (2, 6)),
        ("EPSG:2263", Affine(0.01, 0, 1e6, 0, -0.01, 2e5), (3.048006, 3.048006)),
        # At 60 degrees north, a degree is 55,800 m east and 111,412 m north.
        ("EPSG:4326", Affine(1e-7, 0, 10, 0, -1e-7, 60), (5.5800, 11.1412)),
        ("EPSG:3857", Affine(0.01, 0, 1e6, 0, -0.01, 8399738), (5.0126, 5.0042)),
        ('LOCAL_CS["facade",UNIT["metre",1]]', Affine.scale(0.001, -0.001), (1, 1)),
    ],
)
def test_pixel_size_is_in_ground_units(crs, transform, expected_mm):
    georeference = geotiff.Georeference((100, 100), transform, CRS.from_user_input(crs))
    steps = calibrate_from_georeference(georeference).convert_to_mm(np.eye(2))
    assert np.linalg.norm(steps, axis=1) == pytest.approx(expected_mm, rel=1e-4)


def test_segment_writes_georeferenced_files_without_a_size_limit(monkeypatch):
    write_geotiff("deck.tif", BANDS * (np.arange(768) >= 200), nodata=0)
    expected = Model(device="cpu").segment("deck.tif").mask
    monkeypatch.setattr(formats, "MAX_PIXELS", 1000)
    result = run_cli("segment", "deck.tif", "--out=out", "--overlays", "--probabilities")
    assert result.exit_code == 0, result.stderr
    for kind in ("overlays", "probabilities", "masks"):
        with rasterio.open(f"out/{kind}/deck.tif") as dataset:
            assert (dataset.crs, dataset.transform) == ("EPSG:32632", UTM_TRANSFORM)
            assert ((dataset.read_masks(1) > 0) == (np.arange(768) >= 200)).all()
            pixels = dataset.read(1)
    assert compute_mask_f1(pixels, expected) > 0.97
    assert not pixels[:, :200].any()
    assert is_unreviewed_prediction(Path("out/masks/deck.tif"))
    assert len(read_directory_contents(Path("out"))) == 4


def test_crack_across_windows_counts_once_and_lies_on_the_map():
    transform = UTM_TRANSFORM @ Affine.rotation(20)
    write_geotiff("in/deck.tif", transform=transform)
    write_geotiff("in/empty.tif", BANDS[:, :60, :60], crs="EPSG:32633")
    save_image(Path("in/photo.tif"), BANDS[0])
    Path("scales.csv").write_text("photo,mm_per_px\nphoto,2")
    deck, _, photo = inspect_images("in", "out", scales="scales.csv", limit_mm=3).images
    [crack], [expected] = deck.cracks, photo.cracks
    assert (deck.mask_name, photo.mask_name) == ("masks/deck.tif", "masks/photo.png")
    assert crack.length_mm == pytest.approx(expected.length_mm, rel=0.01)
    assert crack.mean_width_mm == pytest.approx(expected.mean_width_mm, rel=0.02)
    crs, _, columns = read_layer("out/cracks.gpkg", "cracks")
    assert (crs, *columns["photo"], *columns["over_limit"]) == ("EPSG:32632", "deck.tif", "yes")
    _, [line], columns = read_layer("out/cracks.gpkg", "segments")
    assert columns["length_mm"] == pytest.approx([crack.length_mm], rel=1e-4)
    xs, ys = ~transform @ tuple(np.frombuffer(line[9:]).reshape(-1, 2).T)
    assert np.c_[xs, ys] - 0.5 == pytest.approx(crack.centreline_px[0], abs=1e-3)
    crs, geometries, _ = read_layer("out/cracks.gpkg", "cracks_2")
    assert (crs, len(geometries)) == ("EPSG:32633", 0)


def test_corrected_mask_is_measured_and_protected():
    write_geotiff("deck.tif")
    assert run_cli("inspect", "deck.tif", "--out=out").exit_code == 0
    with rasterio.open("out/masks/deck.tif", "r+") as dataset:
        dataset.write(dataset.read() * (abs(np.arange(768) - 400) > 150))
    assert not is_unreviewed_prediction(Path("out/masks/deck.tif"))
    run_cli("inspect", "deck.tif", "--out=out").assert_failed("has changed")
    for directory in ("out", "copy"):
        assert len(inspect_images("deck.tif", directory, masks="out/masks").cracks) == 2
    run_cli("inspect", "deck.tif", "--out=copy").assert_failed("manual mask")
    write_geotiff("other/deck.tif", BANDS[::-1, ::-1])
    run_cli("inspect", "other", "--out=b", "--masks=out/masks").assert_failed("another image")
    with Path("out/cracks.gpkg").open("ab") as file:
        file.write(b"edited")
    run_cli("inspect", "deck.tif", "--out=out", "--masks=out/masks").assert_failed("cracks.gpkg")


def test_external_masks_must_be_binary_and_on_the_grid():
    write_geotiff("deck.tif")
    command, mask = ("inspect", "deck.tif", "--out=out", "--masks=masks"), BANDS[:1] < 100
    shifted = UTM_TRANSFORM @ Affine.translation(5, 0)
    for bands, options, message in (
        (mask, {"transform": shifted}, "another geotransform"),
        (mask * (1 + np.arange(768) // 400), {}, "several classes"),
        (~mask, {}, "inverted"),
    ):
        write_geotiff("masks/deck.tif", bands.astype(np.uint8), **options)
        run_cli(*command).assert_failed(message)
        shutil.rmtree("out")
    Path("masks/deck.tif").unlink()
    save_image(Path("masks/deck.png"), mask[0])
    assert len(inspect_images("deck.tif", "out", masks="masks").cracks) == 1


def test_scale_conflicts_are_errors_and_a_stale_geopackage_is_removed():
    write_geotiff("in/deck.tif", BANDS[:, :60, :60])
    run_cli("inspect", "in", "--out=out", "--mm_per_px=2.1").assert_failed("conflicts with the 2 ")
    assert not Path("out").exists()
    save_image(Path("in/photo.png"), BANDS[0, :60, :60])
    run_cli("inspect", "in", "--out=out").assert_failed("photo.png has no scale")
    assert run_cli("inspect", "in", "--out=out", "--mm_per_px=2").exit_code == 0
    Path("in/deck.tif").unlink()
    assert run_cli("inspect", "in", "--out=out").exit_code == 0
    assert not Path("out/cracks.gpkg").exists()


def test_lossy_fringe_of_nodata_is_not_a_crack():
    rows, columns = np.indices(BANDS.shape[1:])
    is_valid = columns + 0.4 * rows < 600
    options = {"compress": "jpeg", "photometric": "ycbcr", "tiled": True}
    path = write_geotiff("deck.tif", BANDS * is_valid, nodata=0, **options)
    assert not (load_image(path).valid_mask & ~is_valid).any()
    assert len(inspect_images(path, "out").cracks) == 1


def test_aux_xml_overrides_the_tags_as_in_gdal_and_a_world_file_is_named(caplog):
    path = write_geotiff("in/deck.tif", BANDS[:, :60, :60])
    Path("in/deck.tif.aux.xml").write_text(
        f"<PAMDataset><SRS>{CRS.from_epsg(2263).to_wkt()}</SRS>"
        "<GeoTransform>1e6, 0.01, 0, 2e5, 0, -0.01</GeoTransform></PAMDataset>"
    )
    save_image(Path("in/plain.tif"), BANDS[0, :60, :60])
    Path("in/plain.tfw").write_text("0.002\n0\n0\n-0.002\n500000\n5000000\n")
    [image] = inspect_images("in", "out").images
    assert image.mm_per_px == pytest.approx(3.048, rel=1e-4)
    with rasterio.open(path) as expected, rasterio.open("out/masks/deck.tif") as mask:
        assert (mask.crs, mask.transform) == (expected.crs, expected.transform)
    assert "plain.tif is read as a photo" in caplog.text
    Path("in/deck.tif.aux.xml").write_text("<PAMDataset>")
    run_cli("segment", path, "--out=b").assert_failed("deck.tif.aux.xml is damaged")


def test_mosaic_without_a_crs_is_measured_in_pixels():
    write_geotiff("deck.tif", BANDS[:, :, :128], crs=None)
    assert "it has no CRS" in run_cli("inspect", "deck.tif", "--out=out").stderr
    assert json.loads(Path("out/cracks.json").read_text())["photos"][0]["mm_per_px"] is None
    assert len(read_layer("out/cracks.gpkg", "cracks")[1]) == 1


def test_damaged_files_and_references_to_other_files_fail():
    path = write_geotiff("in/truncated.tif", compress="deflate")
    path.write_bytes(path.read_bytes()[:50_000])
    with rasterio.open(write_geotiff("in/reference.tif"), "r+") as dataset:
        dataset.update_tags(ns="OVERVIEWS", OVERVIEW_FILE="in/truncated.tif")
    write_geotiff("in/sidecar.tif")
    Path("in/sidecar.tif.msk").write_text('<VRTDataset rasterXSize="768" rasterYSize="256"/>')
    run_cli("segment", "in", "--out=out").assert_failed(
        "truncated.tif is damaged", "OVERVIEW_FILE", "sidecar.tif.msk is damaged"
    )
    assert not Path("out").exists()


def test_erased_detections_are_counted_once(monkeypatch):
    monkeypatch.setattr(refinement, "_select_cracks", lambda *args: np.zeros(len(args[2]), bool))
    bands = np.full_like(BANDS, np.median(BANDS))
    bands[:, :, 200:300] = BANDS[:, :, 200:300]
    write_geotiff("in/deck.tif", bands)
    save_image(Path("in/photo.png"), bands.transpose(1, 2, 0))
    images = inspect_images("in", "out", mm_per_px=1000 * UTM_TRANSFORM.a).images
    assert [image.cracks for image in images] == [[], []]
    assert images[0].speck_count == images[1].speck_count > 0
    assert "circled as too uncertain to measure" in Path("out/report.html").read_text()


def test_missing_mask_is_predicted_into_the_masks_that_are_read():
    write_geotiff("in/deck.tif", BANDS[:, :60, :60])
    save_image(Path("out/masks/other.png").absolute(), BANDS[0, :60, :60] < 100)
    result = run_inspect(masks="out/masks", segment_missing=True, model=create_model())
    assert is_unreviewed_prediction(Path("out", result.mask_name))


def test_review_applies_across_windows(monkeypatch):
    monkeypatch.setattr(geotiff, "CORE_SIZE_PX", 256)
    write_geotiff("in/deck.tif")
    mask = BANDS[:1] < 100
    mask[0, 20:26, 100:400] = True
    write_geotiff("masks/deck.tif", mask.astype(np.uint8))
    first = run_inspect(masks="masks")
    [bar] = (n for n, crack in first.numbered_cracks.items() if crack.length_px < 400)
    region = [(500, -9), (600, -9), (600, 300), (500, 300)]
    cracks = [{"number": bar, "decision": "rejected", "note": "a joint"}]
    review = save_review(build_entry(first, cracks=cracks, excluded_regions=[region]))
    for options in ({"masks": "masks", "review": review}, {"masks": "out/masks"}):
        result = run_inspect(**options)
        assert (len(result.cracks), [*result.rejected_cracks]) == (1, [bar])
        original_length = first.numbered_cracks[result.numbers[0]].length_px
        assert result.length_px == pytest.approx(original_length * 668 / 768, rel=0.03)
        with rasterio.open("out/masks/deck.tif") as dataset:
            expected = (BANDS[0] < 100) & (abs(np.arange(768) - 550) > 50)
            assert np.array_equal(dataset.read(1) > 0, expected)
    assert read_layer("out/cracks.gpkg", "rejected_cracks")[2]["note"] == ["a joint"]
    [polygon] = read_layer("out/cracks.gpkg", "excluded_regions")[1]
    corner = np.frombuffer(polygon, "<f8", 2, offset=13)
    assert corner == pytest.approx(UTM_TRANSFORM @ (500.5, -8.5), abs=1e-6)
    undone = run_inspect(masks="out/masks", review=save_review(build_entry(first)))
    assert get_sizes(undone) == get_sizes(first)
