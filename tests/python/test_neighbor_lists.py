"""pumice.ops against the formulas, written out in NumPy and float64."""

import inspect

import ml_dtypes
import numpy as np
import pytest

import pumice
from pumice import ops

TOLERANCES = {np.float64: 1e-12, np.float32: 2e-6, np.float16: 2e-3, ml_dtypes.bfloat16: 2e-2}
PASSES = ["", "_backprop_filter", "_backprop_features"]


def random_case(seed, dtype=np.float64, inputs=37, outputs=45, taps=(2, 3), channels=(5, 18)):
    """The seed's bits choose the weighting, and whether an output may repeat a tap."""
    rng = np.random.default_rng(seed)
    count = int(np.prod(taps))
    rows = [
        rng.choice(count, rng.integers(0, count + 1), replace=bool(seed & 1))
        for _ in range(outputs)
    ]
    kernel_index = np.concatenate([[], *rows]).astype([np.uint8, np.int16, np.int32][seed % 3])
    edges = len(kernel_index)
    index = rng.integers(0, max(inputs, 1), edges).astype([np.int32, np.int64][seed // 3 % 2])

    def values(*shape):
        return rng.standard_normal(shape).astype(dtype)

    def importance(size, wanted):
        return (rng.integers(0, 5, size) / 4).astype(dtype) if wanted else None

    return {
        "filters": values(*taps, *channels),
        "inp_features": values(inputs, channels[0]),
        "out_features_gradient": values(outputs, channels[1]),
        "neighbors_index": index,
        "neighbors_kernel_index": kernel_index,
        "neighbors_row_splits": np.cumsum([0, *map(len, rows)]),
        "neighbors_importance": importance(edges, seed & 2),
        "inp_neighbors_importance_sum": importance(inputs, seed & 2),
        "inp_importance": importance(inputs, seed & 4),
        "out_importance": importance(outputs, seed & 4),
        "inp_neighbors_index": None,
        "inp_neighbors_row_splits": np.cumsum([0, *np.bincount(index, minlength=inputs)]),
        "normalize": bool(seed & 8),
        "num_kernel_elements": count,
        "begin": 0,
        "end": outputs,
    }


def call(name, case, device, **options):
    function = getattr(ops, name)
    arguments = {
        key: pumice.asarray(value, device=device) if isinstance(value, np.ndarray) else value
        for key, value in case.items()
        if key in inspect.signature(function).parameters
    }
    return function(**arguments, **options)


def linear_map(case, transposed):
    """[outputs, taps, inputs]: how much of each input each tap of each output takes."""
    splits, index = case["neighbors_row_splits"], case["neighbors_index"]
    outputs, inputs = len(splits) - 1, len(case["inp_features"])

    def factor(name, size):
        return np.ones(size) if case[name] is None else case[name].astype(np.float64)

    owner = np.repeat(np.arange(outputs), np.diff(splits))
    weight = factor("neighbors_importance", len(index))
    if not transposed:
        divisor = np.bincount(owner, weight, outputs)[owner]
        weight = weight * factor("inp_importance", inputs)[index]
    else:
        sums = case["inp_neighbors_importance_sum"]
        divisor = (np.diff(case["inp_neighbors_row_splits"]) if sums is None else sums)[index]
        weight = weight * factor("out_importance", outputs)[owner]
    if case["normalize"]:
        weight = weight / np.where(divisor == 0, 1, divisor).astype(np.float64)
    result = np.zeros((outputs, case["num_kernel_elements"], inputs))
    np.add.at(result, (owner, case["neighbors_kernel_index"], index), weight)
    return result


def formulas(case, transposed):
    links = linear_map(case, transposed)
    x, g = (case[key].astype(np.float64) for key in ("inp_features", "out_features_gradient"))
    w = case["filters"].astype(np.float64).reshape(-1, *case["filters"].shape[-2:])
    return [
        np.einsum("oti,ic,tcd->od", links, x, w, optimize=True),
        np.einsum("oti,ic,od->tcd", links, x, g, optimize=True).reshape(case["filters"].shape),
        np.einsum("oti,tcd,od->ic", links, w, g, optimize=True),
    ]


def assert_close(actual, expected, dtype):
    values = actual.numpy()
    assert (values.dtype, values.shape) == (dtype, expected.shape)
    error = np.linalg.norm(values.astype(np.float64) - expected)
    assert error <= TOLERANCES[dtype] * np.linalg.norm(expected)


def check_every_pass(case, device, dtype, **options):
    for transposed, name in enumerate(["sparse_conv", "sparse_conv_transpose"]):
        for suffix, expected in zip(PASSES, formulas(case, transposed), strict=True):
            assert_close(call(name + suffix, case, device, **options), expected, dtype)


@pytest.mark.parametrize("method", ["fused", "im2col"])
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_every_pass_and_weighting_matches_the_formulas(device, dtype, method):
    for seed in range(16):
        check_every_pass(random_case(seed, dtype), device, dtype, method=method)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("options", [{}, {"method": "im2col", "max_temp_mem_MB": 1}])
def test_wide_layers_and_several_chunks(device, dtype, options):
    for seed in (0, 15):
        case = random_case(seed, dtype, 90, 300, (3, 3), (272, 136))
        check_every_pass(case, device, dtype, **options)


def test_tf32_is_close(device):
    case = random_case(15, np.float32, channels=(64, 64))
    for method in ("fused", "im2col"):
        for suffix, expected in zip(PASSES, formulas(case, False), strict=True):
            result = call("sparse_conv" + suffix, case, device, allow_tf32=True, method=method)
            assert np.linalg.norm(result.numpy() - expected) < 2e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("method", ["fused", "im2col"])
def test_lists_without_outputs_or_edges(device, method):
    check_every_pass(random_case(15, outputs=0), device, np.float64, method=method)
    no_edges = random_case(8, inputs=0, outputs=0) | {
        "neighbors_row_splits": np.zeros(4, np.int64),
        "out_features_gradient": np.ones((3, 18)),
    }
    check_every_pass(no_edges, device, np.float64, method=method)


@pytest.mark.parametrize("name", ["sparse_conv", "sparse_conv_transpose"])
def test_gradients_pass_finite_differences(device, name):
    case = random_case(15)
    for key, suffix in zip(["filters", "inp_features"], PASSES[1:], strict=True):
        step = np.random.default_rng(0).standard_normal(case[key].shape) * 1e-4
        up, down = (call(name, case | {key: case[key] + s}, device).numpy() for s in (step, -step))
        slope = np.sum((up - down) * case["out_features_gradient"]) / 2
        assert slope == pytest.approx(np.sum(call(name + suffix, case, device).numpy() * step))


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_columns_match_the_formulas(device, dtype):
    for seed in range(16):
        begin, end = [(0, 45), (7, 30), (45, 45)][seed % 3]
        case = random_case(seed, dtype, channels=([5, 16][seed // 3 % 2], 1))
        case |= {"begin": begin, "end": end, "out_importance": None}
        for transposed, name in enumerate(["fill_column", "fill_column_transpose"]):
            columns = linear_map(case, transposed) @ case["inp_features"].astype(np.float64)
            assert_close(call(name, case, device), columns.reshape(45, -1)[begin:end], dtype)


def changed(case, key, position, value):
    array = case[key].astype(np.int64)
    array[position] = value
    return case | {key: array}


BAD_CONTENTS = [
    ("neighbors_index", 3, 37, IndexError, "index of edge 3 "),
    ("neighbors_index", 3, -1, IndexError, "index of edge 3 "),
    ("neighbors_index", 3, 2**32, IndexError, "index of edge 3 "),
    ("neighbors_kernel_index", 5, 6, IndexError, "kernel index of edge 5 "),
    ("neighbors_kernel_index", 5, -1, IndexError, "kernel index of edge 5 "),
    ("neighbors_row_splits", 20, 0, ValueError, "split 20 "),
    ("neighbors_row_splits", 0, 1, ValueError, "split 0 "),
    ("neighbors_row_splits", 45, 10**12, ValueError, "split 45 "),
]


@pytest.mark.parametrize(("key", "position", "value", "error", "message"), BAD_CONTENTS)
def test_bad_contents_are_errors(device, key, position, value, error, message):
    good = random_case(14)
    bad = changed(good, key, position, value)
    for name in ("sparse_conv", "sparse_conv_transpose"):
        for suffix in PASSES:
            with pytest.raises(error, match=message):
                call(name + suffix, bad, device)
    for name in ("fill_column", "fill_column_transpose"):
        columns = call(name, bad, device)
        with pytest.raises(error, match=message):
            pumice.synchronize(device)
        assert np.isfinite(columns.numpy()).all()
    check_every_pass(good, device, np.float64)


def test_columns_skip_a_bad_edge_and_a_read_raises(device):
    case = random_case(2)
    columns = call("fill_column", changed(case, "neighbors_index", 3, 99), device)
    with pytest.raises(IndexError, match="edge 3 "):
        columns.numpy()
    case["neighbors_importance"][3] = 0
    np.testing.assert_array_equal(columns.numpy(), call("fill_column", case, device).numpy())


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("sparse_conv", {"inp_features": np.ones((37, 4))}, r"expected \[rows, 5\]"),
        ("sparse_conv", {"inp_features": np.ones((37, 5), np.float32)}, "float32.*float64"),
        ("sparse_conv", {"inp_importance": np.ones(3)}, r"importance has the shape \[3\]"),
        ("sparse_conv", {"neighbors_kernel_index": np.ones(3, np.uint8)}, "kernel index"),
        ("sparse_conv", {"neighbors_index": np.ones(3)}, "expected integers"),
        ("sparse_conv", {"neighbors_row_splits": np.ones(0, np.int64)}, "is empty"),
        ("sparse_conv", {"filters": np.ones(3)}, "filters of shape"),
        ("sparse_conv", {"method": "fast"}, "method is 'fast'"),
        ("sparse_conv", {"method": "im2col", "max_temp_mem_MB": 0}, "max_temp_mem_MB is 0"),
        ("sparse_conv_transpose", {"inp_neighbors_row_splits": np.arange(3)}, "inputs' row"),
        ("sparse_conv_transpose", {"inp_neighbors_row_splits": -np.arange(38)}, "inputs' row"),
        ("sparse_conv_backprop_filter", {"out_features_gradient": np.ones((4, 18))}, "4 rows"),
        ("sparse_conv_backprop_features", {"out_features_gradient": np.ones((4, 18))}, "4 rows"),
        ("fill_column", {"end": 46}, "the list has 45"),
        ("fill_column", {"num_kernel_elements": 0}, "got 0 taps"),
    ],
)
def test_mismatches_are_named(device, name, change, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        call(name, random_case(8) | change, device)


@pytest.mark.parametrize("seed", [0, 3])
def test_inverting_is_a_stable_sort_by_input(device, seed):
    case = random_case(seed)
    index, splits = case["neighbors_index"], case["neighbors_row_splits"]
    attributes = np.random.default_rng(0).integers(0, 99, (len(index), 2, 3), dtype=np.int16)
    given = [pumice.asarray(array, device=device) for array in (index, splits, attributes)]
    inverted = ops.invert_neighbors_list(40, *given)
    order = np.argsort(index, kind="stable")
    owners = np.repeat(np.arange(45, dtype=index.dtype), np.diff(splits))
    expected = owners[order], np.searchsorted(index[order], np.arange(41)), attributes[order]
    for actual, wanted in zip(inverted, expected, strict=True):
        np.testing.assert_array_equal(actual.numpy(), wanted, strict=True)
    assert ops.invert_neighbors_list(40, *given[:2]).neighbors_attributes.size == 0
    with pytest.raises(IndexError, match="out of range"):
        ops.invert_neighbors_list(5, *given)
    with pytest.raises(ValueError, match="row split 0 "):
        ops.invert_neighbors_list(40, given[0], pumice.asarray(splits + 1, device=device))
