"""The namespace of the Array API standard. NumPy 2 has the same one, and is the reference."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from tensor_samples import (
    BFLOAT16,
    NUMPY_DTYPES,
    assert_same,
    each_dtype,
    edge_values,
    is_float,
    on,
    random_values,
)

import pumice

KINDS = ["bool", "signed integer", "unsigned integer", "integral", "real floating", "numeric"]


def shares(a, b):
    return a.device == b.device and a._address == b._address


def test_a_tensor_names_its_namespace(device):
    x = pumice.ones(2, device=device)
    assert x.__array_namespace__() is pumice
    for version in ["2021.12", pumice.__array_api_version__]:
        assert x.__array_namespace__(api_version=version) is pumice
    with pytest.raises(ValueError, match="got version '2020.10'"):
        x.__array_namespace__(api_version="2020.10")


def test_code_written_for_the_standard_runs(device):
    def summarize(points):
        xp = points.__array_namespace__()
        scaled = (points - xp.mean(points, axis=0)) / xp.std(points, axis=0, correction=1)
        angles = xp.atan2(scaled[:, 1], scaled[:, 0])
        edges = xp.linspace(-xp.pi, xp.pi, 8, endpoint=False, device=points.device)
        counts = xp.unique_counts(xp.searchsorted(edges, angles, side="right")).counts
        running = xp.cumulative_sum(xp.sort(counts), include_initial=True)
        return xp.concat([xp.astype(running, xp.float64)[xp.newaxis], xp.pow(scaled[:9].mT, 2)])

    points = np.random.default_rng(0).normal(size=(500, 2))
    np.testing.assert_allclose(summarize(on(device, points)).numpy(), summarize(points), 1e-10)


def test_the_standards_names_for_element_wise_functions(device):
    a, n = np.array([0.25, 0.5, 1], "f4"), np.array([1, 2, 5], "i4")
    for name in "acos asin asinh atan conj imag positive real reciprocal".split():
        assert_same(getattr(pumice, name)(on(device, a)), getattr(np, name)(a), ulps=4)
    for name, arguments in [
        ("acosh", [1 + a]),
        ("atanh", [a / 2]),
        ("atan2", [a, 1 - a]),
        ("pow", [a, 1 + a]),
        ("bitwise_invert", [n]),
        ("bitwise_left_shift", [n + 9, n]),
        ("bitwise_right_shift", [n + 9, n]),
    ]:
        result = getattr(pumice, name)(*(on(device, x) for x in arguments))
        assert_same(result, getattr(np, name)(*arguments), ulps=4)
    assert (pumice.e, pumice.pi, pumice.inf, pumice.newaxis) == (np.e, np.pi, np.inf, None)
    assert np.isnan(pumice.nan)
    assert complex(on(device, a)[1]) == 0.5 + 0j


def test_importing_everything_leaves_pythons_bool_and_pow_alone():
    names = {}
    exec("from pumice import *; assert bool(2) is True and pow(2, 5, 7) == 4", names)
    assert "float32" in names
    assert {"bool", "pow", "bfloat16"} <= set(dir(pumice))


def test_only_bfloat16_needs_ml_dtypes():
    program = """
import sys
sys.modules["ml_dtypes"] = None
import pumice
assert not hasattr(pumice, "bfloat16")
assert pumice.isdtype(pumice.float16, "real floating")
assert len(pumice.__array_namespace_info__().dtypes()) == 11
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_inspection(device):
    info, reference = pumice.__array_namespace_info__(), np.__array_namespace_info__()
    assert info.capabilities() == reference.capabilities() | {"max dimensions": 8}
    assert info.devices() == tuple(pumice.devices())
    assert info.default_device() == pumice.zeros(1, device=None).device
    lacking = {"complex64", "complex128"}
    lacking |= set() if pumice.device_info(device).has_float64 else {"float64"}
    for kind in [None, *KINDS, "complex floating", ("bool", "real floating")]:
        expected = {k: v for k, v in reference.dtypes(kind=kind).items() if k not in lacking}
        assert info.dtypes(device=device, kind=kind) == expected
    real = "float32" if "float64" in lacking else "float64"
    expected = {"real floating": real, "integral": "int64", "indexing": "int64"}
    assert info.default_dtypes(device=device) == expected


@each_dtype
def test_kinds_and_limits(dtype):
    x = pumice.ones(1, dtype)
    assert {getattr(pumice, dtype.name): 1}[x.dtype] == 1
    like = np.dtype("f2") if dtype == BFLOAT16 else dtype
    for kind in [*KINDS, "complex floating", ("bool", "integral"), pumice.int8, (pumice.uint8,)]:
        assert pumice.isdtype(dtype, kind) is np.isdtype(like, kind)
    for target in NUMPY_DTYPES if dtype != BFLOAT16 else []:
        assert pumice.can_cast(dtype, target) is np.can_cast(dtype, target)
        assert pumice.can_cast(x, target) is np.can_cast(dtype, target)
    if is_float(dtype):
        found, expected = pumice.finfo(x), ml_dtypes.finfo(dtype)
        for name in ["eps", "max", "min", "smallest_normal"]:
            assert type(getattr(found, name)) is float
            assert getattr(found, name) == float(getattr(expected, name))
        assert (found.bits, found.dtype) == (expected.bits, dtype)
    elif dtype.kind != "b":
        found, expected = pumice.iinfo(x), np.iinfo(dtype)
        assert (found.bits, found.min, found.max) == (expected.bits, expected.min, expected.max)
    with pytest.raises(ValueError, match=f"info: got {dtype}; expected"):
        (pumice.iinfo if is_float(dtype) else pumice.finfo)(dtype)
    with pytest.raises(ValueError, match="got the kind 'integer'"):
        pumice.isdtype(dtype, "integer")


@each_dtype
def test_nextafter(device, dtype):
    values = edge_values(dtype)
    if is_float(dtype):
        tiniest = ml_dtypes.finfo(dtype).smallest_subnormal
        values = np.append(values, np.array([tiniest, -tiniest], dtype))
    with np.errstate(all="ignore"):
        expected = np.nextafter(values[:, None], values)
        # Where the two are equal the standard gives the second, and NumPy's float16 the first.
        expected = np.where(values[:, None] == values, values.astype(expected.dtype), expected)
    result = pumice.nextafter(on(device, values)[:, None], on(device, values))
    assert_same(result, expected)
    zeros = expected == 0
    assert result.numpy()[zeros].tobytes() == expected[zeros].tobytes()


def test_nextafter_takes_numbers(device):
    a = np.array([-1, 0, 2], "f4")
    assert_same(pumice.nextafter(on(device, a), np.inf), np.nextafter(a, np.inf))
    assert_same(pumice.nextafter(1, on(device, a)), np.nextafter(1, a))
    assert pumice.nextafter(on(device, a)[:0], 1).shape == (0,)


def test_copies_can_be_demanded_and_forbidden(device):
    x = on(device, random_values((2, 3), "f4"))
    for convert in [pumice.asarray, pumice.from_dlpack, lambda a, **k: pumice.reshape(a, 6, **k)]:
        assert shares(convert(x, copy=False), x)
        assert shares(convert(x, copy=None), x)
        assert not shares(convert(x, copy=True), x)
        assert convert(x, copy=True).numpy().tobytes() == x.numpy().tobytes()
    assert shares(pumice.astype(x, "f4", copy=False), x)
    assert not shares(pumice.astype(x, "f4"), x)
    assert_same(pumice.astype(x, "i2", copy=False, device="cpu"), x.numpy().astype("i2"))
    for source, dtype in [(x, "i4"), ([1, 2], None), (1, None), (np.ones(2, ">f4"), None)]:
        with pytest.raises(ValueError, match="copy"):
            pumice.asarray(source, dtype, copy=False)
    with pytest.raises(ValueError, match="reshape: got copy=False"):
        pumice.reshape(x.T, 6, copy=False)
    if device != "cpu":
        with pytest.raises(ValueError, match="must be copied"):
            pumice.asarray(x, device="cpu", copy=False)
        with pytest.raises(BufferError, match="uncopied"):
            pumice.from_dlpack(x, device="cpu", copy=False)


def test_a_buffer_is_shared_unless_copied():
    memory = bytearray(3)
    pumice.asarray(memory, copy=False)[0] = 7
    pumice.asarray(memory, copy=True)[1] = 7
    assert list(memory) == [7, 0, 0]


def test_to_device(device):
    a = random_values(1000, "f4")
    for stream in [None, pumice.Stream(device)]:
        moved = pumice.asarray(a).to_device(device, stream=stream)
        assert moved.device == device
        assert_same(moved.to_device("cpu", stream=stream), a)
        assert_same((on(device, a) + 1).to_device("cpu", stream=stream), a + 1)
    with pytest.raises(TypeError, match="got a int for the stream"):
        moved.to_device(device, stream=1)


@pytest.mark.parametrize("count", [0, 1, 2, 7])
def test_linspace_without_its_endpoint(device, count):
    expected = np.linspace(-1, 2, count, endpoint=False)
    assert_same(pumice.linspace(-1, 2, count, endpoint=False, device=device), expected)
