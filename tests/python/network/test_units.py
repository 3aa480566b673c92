"""A model sees metres, whatever unit a file is in."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from model_files import Network
from surveys import FOOT, US_FOOT, WAYS, geo_keys, laspy, run_in, terrain, wkt, write_las

import pumice
from command import refuse, report

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

BASE = 'GEOGCS["NAD83",UNIT["degree",0.0174532925199433],AUTHORITY["EPSG","4269"]]'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lengths_in(path):
    found = report("info", path)
    return found["horizontal_unit_metres"], found["vertical_unit_metres"]


@pytest.mark.parametrize(
    ("records", "lengths"),
    [
        (geo_keys((3072, 2263)), (US_FOOT, None)),  # New York Long Island
        (geo_keys((3072, 2992)), (FOOT, None)),  # Oregon Lambert
        (geo_keys((3072, 2314)), (0.3047972654, None)),  # Trinidad, in Clarke's feet
        (geo_keys((3072, 32631)), (1, None)),
        (geo_keys((3072, 4326)), (None, None)),
        (geo_keys((3072, 26910), (4096, 6360)), (1, US_FOOT)),
        (geo_keys((3072, 2263), (4096, 5703)), (US_FOOT, 1)),
        (geo_keys((3072, 2263), (4096, 5103)), (US_FOOT, None)),
        (geo_keys((3072, 26910), (3076, 9002), (4096, 5703), (4099, 9003)), (FOOT, US_FOOT)),
        (geo_keys((3072, 32767), (3076, 32767), numbers=[(3077, 0.5)]), (0.5, None)),
        (wkt(f'PROJCS["P",{BASE},UNIT["Foot_US",0.30480061]]'), (US_FOOT, None)),
        (wkt(f'PROJCS["P",{BASE},UNIT["foot",0.304800609601219]]'), (US_FOOT, None)),
        (wkt(f'PROJCS["P",{BASE},AUTHORITY["EPSG","2992"]]'), (FOOT, None)),
        (wkt('LOCAL_CS["Rig",UNIT["millimetre",0.001]]'), (0.001, None)),
        (wkt('PROJCS["P",UNIT["Meter",1]],VERTCS["V",UNIT["Foot",0.3048]]'), (1, FOOT)),
        (wkt('GEOGCS["Paris",UNIT["grad",0.0157]]'), (None, None)),
        (wkt("EPSG:2263"), (US_FOOT, None)),
    ],
)
def test_a_las_file_gives_its_units(records, lengths):
    write_las("in.las", terrain(3), records)
    assert lengths_in("in.las") == lengths


@pytest.mark.parametrize(
    ("header", "lengths"),
    [
        ("X (mm),Y (mm),Z (cm)", (0.001, 0.01)),
        ("Easting [US survey feet],Northing [ftUS],Height [m]", (US_FOOT, 1)),
        ("x_ft,y_ft,z_km", (FOOT, 1000)),
        ("x (µm),y (µm),z (in)", (1e-6, 0.0254)),
        ("x,y,z\nmm,mm,[ft]", (0.001, FOOT)),
        ("x (UTM),y (UTM),z", (None, None)),
    ],
)
def test_a_text_header_gives_its_units(header, lengths):
    Path("in.csv").write_text(f"{header}\n1,2,3\n")
    assert lengths_in("in.csv") == lengths


@pytest.mark.parametrize("way", WAYS)
def test_feet_are_converted_for_the_model_alone(way):
    lengths = [US_FOOT, US_FOOT, 1]
    stored = write_las("in.las", terrain() / lengths, geo_keys((3072, 2263), (4096, 5703)))
    model = pumice.load("aerial")
    found = run_in(way, "in.las", "out.npy")
    assert (found["horizontal_unit_metres"], found["vertical_unit_metres"]) == (US_FOOT, 1)
    assert found["warnings"] == []
    np.testing.assert_array_equal(np.load("out.npy"), model(stored * lengths))
    run_in(way, "in.las", "out.las")
    np.testing.assert_array_equal(laspy.read("out.las").xyz, stored)


@pytest.mark.parametrize("way", WAYS)
def test_the_option_overrules_the_file(way):
    lengths = [0.01, 0.01, FOOT]
    stored = write_las("in.las", terrain() / lengths, geo_keys((1024, 2), (2048, 4326)))
    run_in(way, "in.las", "out.npy", units="cm,0.3048")
    np.testing.assert_array_equal(np.load("out.npy"), pumice.load("aerial")(stored * lengths))


@pytest.mark.parametrize("name", ["in.las", "in.laz", "in.csv"])
def test_every_piece_of_a_large_file_is_converted(name):
    net = Network(channels=3, features=[{"kind": "position"}])
    net.conv("input", 2)
    model = pumice.load(net.to_bytes())
    stored = write_las("in.las", terrain(60_000) / FOOT, geo_keys((3076, 9002), (4099, 9002)))
    if name == "in.laz":
        pumice.write_cloud(name, pumice.read_cloud("in.las"))
    if name == "in.csv":
        np.savetxt(name, stored, "%.17g", ",", header="x (ft),y (ft),z (ft)")
    model.run_file(name, "out.npy", max_memory="24MB")
    np.testing.assert_array_equal(np.load("out.npy"), model(stored * FOOT))


def test_points_in_memory():
    model, points = pumice.load("aerial"), (terrain() * 1000).astype("f4")
    expected = model(points.astype("f8") * 0.001)
    np.testing.assert_array_equal(model(points, units="mm"), expected)
    np.testing.assert_array_equal(model.classify(points, units=0.001), expected.argmax(1))

    stored = write_las("in.las", terrain() / US_FOOT, geo_keys((3072, 2263)))
    cloud = pickle.loads(pickle.dumps(pumice.read_cloud("in.las")))
    with pytest.warns(UserWarning, match="in feet, and z is taken to be too"):
        np.testing.assert_array_equal(model(cloud), model(stored * US_FOOT))
    np.testing.assert_array_equal(model(cloud, units="m"), model(stored))


def test_degrees_are_not_converted():
    write_las("in.las", terrain(9) / 10, geo_keys((1024, 2), (2048, 4326)))
    found = run_in("command", "in.las", "out.npy")
    assert found["horizontal_unit_metres"] == 1
    assert "no factor converts them" in found["warnings"][0]


@pytest.mark.parametrize("units", ["degrees", "furlong", "0", "-1", "nan", "m,", "m,m,m", "2m"])
def test_a_wrong_unit_is_refused_once(units):
    for name in "in/a.las", "in/b.las":
        write_las(name, terrain(3))
    message = refuse("run", "aerial", "in", "-o", "out", f"--units={units}", "--device", "cpu")
    assert f"but got '{units}'" in message


def test_bench_converts_too():
    np.save("mm.npy", np.repeat(np.arange(10)[:, None] * 10 + 5.0, 3, axis=1))
    options = ["--runs", 1, "--warmup", 0, "--device", "cpu"]
    assert report("bench", "mm.npy", "--units", "mm", *options)["voxels"] == 2
