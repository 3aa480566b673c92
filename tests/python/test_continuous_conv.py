"""Continuous convolution against its formulas, written out in NumPy and float64."""

import itertools
import subprocess
import sys

import numpy as np
import pytest

from test_neighbor_lists import PASSES, TOLERANCES, call

NAMES = ["continuous_conv", "continuous_conv_transpose"]
MAPPINGS = ["identity", "ball_to_cube_radial", "ball_to_cube_volume_preserving"]
INTERPOLATIONS = ["linear", "linear_border", "nearest_neighbor"]
RULES = list(itertools.product(MAPPINGS, INTERPOLATIONS, [False, True]))
SIZES = [(3, 3, 3), (4, 4, 4), (2, 1, 5), (1, 1, 1), (3, 2, 9)]


def random_case(name, seed, dtype=np.float64, inputs=37, outputs=45, channels=(5, 18), size=None):
    """The seed chooses the rule, the filter's size, the weighting and the shape of the extents.

    About a third of the edges lie outside the filter.
    """
    rng = np.random.default_rng(seed)
    mapping, interpolation, align_corners = RULES[seed % len(RULES)]
    splits = np.cumsum([0, *rng.integers(0, 12 if inputs else 1, outputs)])
    index = rng.integers(0, max(inputs, 1), splits[-1]).astype(rng.choice([np.int32, np.int64]))
    centres = inputs if "transpose" in name else outputs
    extents = [(1, 1), (1, 3), (centres, 1), (centres, 3)][rng.integers(4)]
    real = np.promote_types(dtype, np.float32)
    of_edges, of_points, normalize = rng.integers(0, 2, 3)

    def values(*shape):
        return rng.standard_normal(shape).astype(dtype)

    def importance(count, wanted):
        return (rng.integers(0, 5, count) / 4).astype(dtype) if wanted else None

    return {
        "filters": values(*(size or SIZES[seed % len(SIZES)]), *channels),
        "inp_features": values(inputs, channels[0]),
        "out_features_gradient": values(outputs, channels[1]),
        "inp_positions": rng.random((inputs, 3)).astype(real),
        "out_positions": rng.random((outputs, 3)).astype(real),
        "extents": rng.uniform(1.2, 1.8, extents).astype(real),
        "offset": rng.uniform(-0.5, 0.5, 3).astype(real),
        "neighbors_index": index,
        "neighbors_row_splits": splits,
        "neighbors_importance": importance(len(index), of_edges),
        "inp_neighbors_importance_sum": importance(inputs, of_edges),
        "inp_importance": importance(inputs, of_points),
        "out_importance": importance(outputs, of_points),
        "inp_neighbors_index": None,
        "inp_neighbors_row_splits": np.cumsum([0, *np.bincount(index, minlength=inputs)]),
        "normalize": bool(normalize),
        "coordinate_mapping": mapping,
        "interpolation": interpolation,
        "align_corners": align_corners,
    }


def in_cube(point, mapping):
    """In spherical coordinates, which the library does not use."""
    radius = np.linalg.norm(point)
    if mapping == "identity" or radius == 0:
        return point
    if mapping == "ball_to_cube_radial":
        return point * radius / np.abs(point).max()
    sine = point[2] / radius
    height = radius * np.clip(1.5 * sine, -1, 1)
    half_side = radius * min(1, np.sqrt(3 * (1 - abs(sine))))
    eighths = np.arctan2(point[1], point[0]) / (np.pi / 4)
    corners = np.arange(-5, 6, 2)
    x = np.interp(eighths, corners, [-1, -1, 1, 1, -1, -1])
    y = np.interp(eighths, corners, [1, -1, -1, 1, 1, -1])
    return np.array([half_side * x, half_side * y, height])


def shares_along_axis(place, size, interpolation):
    taps = np.eye(size)
    if interpolation == "nearest_neighbor":
        return taps[np.clip(int(np.floor(place + 0.5)), 0, size - 1)]
    if interpolation == "linear_border":
        return [np.interp(place, np.arange(-1, size + 1), np.pad(tap, 1)) for tap in taps]
    return [np.interp(place, np.arange(size), tap) for tap in taps]


def linear_map(name, case):
    """[outputs, taps, inputs]: how much of each input each tap of each output takes."""
    transposed = "transpose" in name
    splits, index = case["neighbors_row_splits"], case["neighbors_index"]
    outputs, inputs = len(splits) - 1, len(case["inp_features"])
    size = np.array(case["filters"].shape[2::-1])
    extents = np.broadcast_to(case["extents"], (inputs if transposed else outputs, 3))

    def factor(key, at):
        return 1.0 if case[key] is None else float(case[key][at])

    result = np.zeros((outputs, size.prod(), inputs))
    for o in range(outputs):
        row = range(splits[o], splits[o + 1])
        for e, i in zip(row, index[row], strict=True):
            apart = case["inp_positions"][i].astype(np.float64) - case["out_positions"][o]
            if not transposed:
                point, weight = apart / extents[o], factor("inp_importance", i)
                divisor = sum(factor("neighbors_importance", other) for other in row)
            else:
                point, weight = -apart / extents[i], factor("out_importance", o)
                sums = case["inp_neighbors_importance_sum"]
                divisor = float(np.sum(index == i) if sums is None else sums[i])
            weight *= factor("neighbors_importance", e)
            if case["normalize"] and divisor != 0:
                weight /= divisor
            unit = in_cube(point, case["coordinate_mapping"]) + 0.5
            aligned = case["align_corners"]
            place = unit * (size - 1) if aligned else unit * size - 0.5 + case["offset"]
            x, y, z = map(shares_along_axis, place, size, [case["interpolation"]] * 3)
            result[o, :, i] += weight * np.einsum("z,y,x->zyx", z, y, x).ravel()
    return result


def formulas(name, case):
    links = linear_map(name, case)
    x, g = (case[key].astype(np.float64) for key in ("inp_features", "out_features_gradient"))
    w = case["filters"].astype(np.float64).reshape(-1, *case["filters"].shape[-2:])
    columns = links @ x
    return [
        np.tensordot(columns, w, 2),
        np.tensordot(columns, g, (0, 0)).reshape(case["filters"].shape),
        np.tensordot(links, np.tensordot(g, w, (1, 2)), ((0, 1), (0, 1))),
    ]


def check_every_pass(name, case, device, tolerance=None, **options):
    dtype = case["filters"].dtype
    for suffix, expected in zip(PASSES, formulas(name, case), strict=True):
        values = call(name + suffix, case, device, **options).numpy()
        assert (values.dtype, values.shape) == (dtype, expected.shape)
        error = np.linalg.norm(values.astype(np.float64) - expected)
        assert error <= (tolerance or TOLERANCES[dtype.type]) * np.linalg.norm(expected), suffix


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", NAMES)
def test_every_rule_matches_the_formulas(device, name, dtype):
    first = len(RULES) * (dtype == np.float64)
    for seed in range(first, first + len(RULES)):
        check_every_pass(name, random_case(name, seed, dtype), device)


@pytest.mark.parametrize("dtype", [dtype for dtype in TOLERANCES if np.dtype(dtype).itemsize == 2])
@pytest.mark.parametrize("name", NAMES)
def test_narrow_floats(device, name, dtype):
    check_every_pass(name, random_case(name, 6, dtype), device)


@pytest.mark.parametrize("channels", [(1, 1), (8, 16), (48, 40), (129, 64)])
@pytest.mark.parametrize("name", NAMES)
def test_widths_and_several_chunks(device, name, channels):
    case = random_case(name, 7, np.float32, 60, 150, channels, (4, 4, 4))
    check_every_pass(name, case, device, max_temp_mem_MB=0)


def test_one_output_may_exceed_the_budget(device):
    case = random_case(NAMES[0], 6, np.float64, 5, 3, (40, 1), (16, 16, 16))
    check_every_pass(NAMES[0], case, device, max_temp_mem_MB=1)


def test_tf32_is_close(device):
    case = random_case(NAMES[0], 6, np.float32, channels=(64, 64))
    check_every_pass(NAMES[0], case, device, 2e-3, allow_tf32=True)


@pytest.mark.parametrize("mapping", MAPPINGS)
def test_points_that_coincide_or_lie_on_an_axis(device, mapping):
    case = random_case(NAMES[0], 0) | {"coordinate_mapping": mapping, "offset": np.zeros(3)}
    for key in ("inp_positions", "out_positions"):
        case[key] = case[key].round() / 2
    check_every_pass(NAMES[0], case, device, 1e-7)


def test_a_tie_goes_to_the_higher_tap(device):
    case = random_case(NAMES[0], 4, np.float32, size=(2, 4, 2))
    case |= {"extents": np.float32([2, 4, 2]), "offset": np.zeros(3)}
    for key in ("inp_positions", "out_positions"):
        case[key] = case[key].round()
    check_every_pass(NAMES[0], case, device)


def test_float64_positions_keep_their_precision_far_from_the_origin(device):
    case = random_case(NAMES[0], 6, np.float32)
    for key in ("inp_positions", "out_positions"):
        case[key] = case[key] + np.array([6e5, 5e6, 300])
    check_every_pass(NAMES[0], case, device)


def test_plain_numbers_and_strided_arrays(device):
    case = random_case(NAMES[0], 6, np.float32) | {"extents": 2, "offset": (0.25, 0, -0.5)}
    for key in ("filters", "inp_features", "inp_positions", "out_features_gradient"):
        case[key] = np.asfortranarray(case[key])
    check_every_pass(NAMES[0], case, device)
    check_every_pass(NAMES[0], case | {"extents": [1.5, 2, 1]}, device)
    unshifted = [call(NAMES[0], case | {"offset": x}, device).numpy() for x in (None, [0, 0, 0])]
    np.testing.assert_array_equal(*unshifted)


@pytest.mark.parametrize("name", NAMES)
def test_gradients_pass_finite_differences(device, name):
    case = random_case(name, 14)
    rng = np.random.default_rng(0)
    for suffix, key in [("_backprop_filter", "filters"), ("_backprop_features", "inp_features")]:
        step = 1e-3 * rng.standard_normal(case[key].shape)
        ahead, behind = (call(name, case | {key: case[key] + x}, device) for x in (step, -step))
        change = np.sum((ahead.numpy() - behind.numpy()) * case["out_features_gradient"]) / 2
        assert np.sum(call(name + suffix, case, device).numpy() * step) == pytest.approx(change)


@pytest.mark.parametrize(("inputs", "outputs"), [(0, 0), (0, 3), (3, 0)])
@pytest.mark.parametrize("name", NAMES)
def test_lists_without_points(device, name, inputs, outputs):
    for seed in range(4):
        check_every_pass(name, random_case(name, seed, np.float32, inputs, outputs), device)


def test_results_repeat_at_any_thread_count(device, set_threads):
    case = random_case(NAMES[0], 6, np.float32, 3000, 5000, (16, 16))
    for suffix in PASSES:
        results = set()
        for threads in (1, 3):
            set_threads(threads)
            results.add(call(NAMES[0] + suffix, case, device, max_temp_mem_MB=8).numpy().tobytes())
        assert len(results) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
def test_memory_follows_the_edges_and_the_budget():
    """Whole columns would take 330 MB here, and a link and a weight for each corner 190 MB."""
    program = """
import re, numpy as np, pumice.ops as ops
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1000
rng = np.random.default_rng(0)
points, features = rng.random((40000, 3), np.float32), np.ones((40000, 32), np.float32)
edges = rng.integers(0, 40000, 2000000, np.int32), None, np.arange(40001) * 50
filters = np.ones((4, 4, 4, 32, 1), np.float32)
before = peak()
ops.continuous_conv(filters, points, 2, None, points, features, None, *edges, max_temp_mem_MB=4)
print(peak() - before)
"""
    assert float(subprocess.check_output([sys.executable, "-c", program])) < 80


@pytest.mark.parametrize(
    ("key", "position", "value", "error", "message"),
    [
        ("neighbors_index", 7, 37, IndexError, "index of edge 7 is out of range"),
        ("neighbors_index", 9, -1, IndexError, "index of edge 9 is out of range"),
        ("neighbors_row_splits", 0, 1, ValueError, "row split 0 is out of place"),
        ("neighbors_row_splits", 45, 10**9, ValueError, "row split 45 is out of place"),
        ("extents", ..., 0, ValueError, "edge 0 has no place in the filter"),
        ("extents", ..., -1, ValueError, "its extent must be above 0"),
        ("extents", ..., np.nan, ValueError, "its extent must be above 0"),
        ("inp_positions", (slice(None), 1), np.nan, ValueError, "must be finite"),
        ("out_positions", (slice(None), 2), np.inf, ValueError, "must be finite"),
        ("offset", 0, np.nan, ValueError, "must be finite"),
    ],
)
@pytest.mark.parametrize("name", NAMES)
def test_bad_contents_are_errors(device, name, key, position, value, error, message):
    for seed in (4, 6, 14):
        case = random_case(name, seed, np.float32)
        case[key][position] = value
        for suffix in PASSES:
            with pytest.raises(error, match=message):
                call(name + suffix, case, device)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"filters": np.ones((27, 5, 18))}, ValueError, r"expected \[z, y, x, in, out\]"),
        ({"filters": np.ones((3, 0, 3, 5, 18))}, ValueError, "no empty axis"),
        ({"filters": np.ones((17, 16, 16, 5, 1))}, ValueError, "up to 4096 taps"),
        ({"filters": np.ones((1, 1, 1, 5, 18), np.int32)}, TypeError, "expected floats"),
        ({"inp_features": np.ones((37, 4))}, ValueError, "features has the shape"),
        ({"inp_features": np.ones((37, 5), np.float32)}, TypeError, "expected float64"),
        ({"out_features_gradient": np.ones((44, 18))}, ValueError, "gradient has the shape"),
        ({"inp_positions": np.ones((36, 3))}, ValueError, "inp_positions has the shape"),
        ({"out_positions": np.ones((45, 2))}, ValueError, "out_positions has the shape"),
        ({"out_positions": np.ones((45, 3), np.int32)}, TypeError, "out_positions is int32"),
        ({"extents": np.ones(45)}, ValueError, r"expected a number, \[3\], or \[1 or 45, 1 or 3\]"),
        ({"extents": np.ones((37, 1))}, ValueError, "got extents of shape"),
        ({"offset": np.ones(2)}, ValueError, "the offset has the shape"),
        ({"inp_importance": np.ones(3)}, ValueError, "importance has the shape"),
        ({"interpolation": "cubic"}, ValueError, "interpolation is 'cubic'; expected one of"),
        ({"coordinate_mapping": "ball"}, ValueError, "coordinate_mapping is 'ball'"),
        ({"max_temp_mem_MB": -1}, ValueError, "max_temp_mem_MB is -1"),
    ],
)
def test_mismatches_are_named(device, change, error, message):
    with pytest.raises(error, match=message):
        call("continuous_conv_backprop_filter", random_case(NAMES[0], 0) | change, device)
