import itertools
import operator

import numpy as np
import pytest
from tensor_samples import (
    BFLOAT16,
    DTYPES,
    NUMPY_DTYPES,
    assert_same,
    each_dtype,
    edge_values,
    is_float,
    numpy_result,
    on,
    random_values,
)

import pumice
from pumice._core import elementwise

OPS = [name for name in dir(elementwise) if not name.startswith("_")]
OPS = [name for name in OPS if name not in ("isclose", "nextafter")]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
INEXACT = ("power", "exp", "log1", "log2", "sin", "cos", "tan", "arc", "hypot", "logaddexp")


def trunc_divide(a, b):
    if a.dtype.kind == "f":
        return np.trunc(a.astype(np.promote_types(a.dtype, "f4")) / b).astype(a.dtype)
    return a // b + ((a % b != 0) & ((a < 0) != (b < 0)))


def power(a, b):
    if np.result_type(a, b).kind != "i" or np.isscalar(b):
        return np.power(a, b)
    return np.where(b < 0, np.power(a, b & 1) * np.isin(a, (1, -1)), np.power(a, np.maximum(b, 0)))


def reference(name):
    own = {"trunc_divide": trunc_divide, "power": power}
    own["round"] = lambda a: np.rint(a) if a.dtype.kind == "f" else a
    return own.get(name) or getattr(np, name)


def inputs_of(name):
    return getattr(getattr(np, name, np.add), "nin", 1)


def check(name, device, *arguments, ulps=0):
    """Expects NumPy's result, or an error where NumPy gives one."""
    operands = [on(device, x) if isinstance(x, np.ndarray) else x for x in arguments]
    try:
        expected = numpy_result(reference(name), *arguments)
    except (TypeError, OverflowError, ValueError) as error:
        with pytest.raises(TypeError if isinstance(error, TypeError) else ValueError, match=name):
            getattr(pumice, name)(*operands)
        return
    result = getattr(pumice, name)(*operands)
    assert result.device == device
    try:
        # Near 0, logaddexp is the sum of two terms that cancel, each as large as log 2.
        assert_same(result, expected, ulps, least_size=0.25 if name == "logaddexp" else 0)
    except AssertionError as error:
        raise AssertionError(f"{name} of {arguments}") from error


def tolerance(name):
    if name == "log" or name.startswith(INEXACT):
        return 4
    return 0


@each_dtype
def test_each_op_on_every_pair_of_edge_values(device, dtype):
    values = edge_values(dtype)
    for name in OPS:
        arguments = [values] if inputs_of(name) == 1 else [values[:, None], values]
        check(name, device, *arguments, ulps=tolerance(name))


@each_dtype
def test_each_op_on_long_arrays(device, dtype):
    a, b = (random_values(1031, dtype, seed) for seed in (1, 2))
    if is_float(dtype):
        a, b = (
            (x / np.random.default_rng(3).uniform(5, 200, x.shape)).astype(dtype) for x in (a, b)
        )
    for name in OPS:
        check(name, device, *[a, b[::-1]][: inputs_of(name)], ulps=tolerance(name))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_are_accurate_at_every_magnitude(device, dtype):
    rng = np.random.default_rng(0)
    any_bits = rng.integers(0, 256, 160_000, np.uint8).view(dtype)
    moderate = rng.normal(size=20_000) * 10 ** rng.uniform(-3, 3, 20_000)
    near_zeros = np.arange(1, 20_000) * (np.pi / 2)
    with np.errstate(all="ignore"):
        values = np.concatenate([any_bits, moderate, near_zeros, 1 + moderate / 1000]).astype(dtype)
        for name in (name for name in OPS if tolerance(name) and inputs_of(name) == 1):
            expected = getattr(np, name)(values.astype(np.longdouble)).astype(dtype)
            assert_same(getattr(pumice, name)(on(device, values)), expected, ulps=4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["power", "arctan2", "hypot"])
def test_functions_of_two_values_are_accurate_at_every_magnitude(device, name, dtype):
    rng = np.random.default_rng(0)
    spread = rng.normal(size=(2, 20_000)) * 10 ** rng.uniform(-4, 3, (2, 20_000))
    # Exponents that take each base anywhere in the dtype's range.
    bases = np.abs(np.concatenate([spread[0], 1 + spread[1] / 1000]))
    exponents = rng.uniform(-1, 1, bases.size) * np.log(np.finfo(dtype).max) / np.log(bases)
    a, b = np.concatenate([spread, [bases, exponents]], axis=1).astype(dtype)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(a.astype(np.longdouble), b.astype(np.longdouble)).astype(dtype)
    assert_same(getattr(pumice, name)(on(device, a), on(device, b)), expected, ulps=4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_functions_value_depends_on_neither_position_nor_neighbours(device, dtype):
    rare = [np.nan, np.inf, -np.inf, 0.0, -0.0, -1.0, 1e30, -1e30, 1e-40]
    values = np.concatenate([np.random.default_rng(1).uniform(0.1, 1, 93), rare]).astype(dtype)
    order = np.random.default_rng(2).permutation(values.size)
    for name in filter(tolerance, OPS):
        function = getattr(pumice, name)
        expected = function(*[on(device, values)] * inputs_of(name)).numpy()[order]
        shuffled = on(device, values[order])
        function(*[shuffled] * inputs_of(name), out=shuffled)
        assert_same(shuffled, expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_odd_functions_keep_the_sign_of_zero(dtype):
    zeros = np.array([0.0, -0.0], dtype)
    for name in "sin tan sinh tanh arcsin arctan arcsinh arctanh expm1 log1p".split():
        assert getattr(pumice, name)(zeros).numpy().tobytes() == zeros.tobytes(), name


@pytest.mark.parametrize(
    "name", ["negative", "abs", "floor_divide", "remainder", "ceil", "round", "copysign"]
)
def test_zero_keeps_its_sign(device, name):
    values = np.array([0.0, -0.0, 0.25, -0.25, 2, -2], np.float32)
    arguments = [values[:, None], values[2:]][: inputs_of(name)]
    result = getattr(pumice, name)(*(on(device, x) for x in arguments))
    assert result.numpy().tobytes() == reference(name)(*arguments).tobytes()


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_tensors_promote_as_in_numpy(device, dtype):
    a = edge_values(dtype)[:, None]
    for other in NUMPY_DTYPES:
        assert pumice.result_type(dtype, other) == np.result_type(dtype, other)
        for name in ["add", "divide", "bitwise_xor", "logical_and", "arctan2", *COMPARISONS]:
            check(name, device, a, edge_values(other), ulps=tolerance(name))


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_python_numbers_promote_as_in_numpy(device, dtype):
    a = edge_values(dtype)
    for number in [True, 2, -1, 300, 2**53 + 1, 2.5, 1e-10, float("nan")]:
        assert pumice.result_type(dtype, number) == np.result_type(dtype, number)
        for name in ["subtract", "divide", "maximum", "logical_or", "equal", "less"]:
            check(name, device, a, number)
            check(name, device, number, a)
    for number in [2, 3, -1, 0.5]:
        if not (dtype.kind == "f" and number == 0.5):  # NumPy makes that a square root.
            check("power", device, a, number, ulps=4)
    for number in [np.float32(2), np.float64(2), np.int16(2)]:
        check("multiply", device, a, number)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "uint64", "float32"])
@pytest.mark.parametrize("number", [2**63, 2**64 - 1, 2**64, -(2**63) - 1, 10**30])
def test_integers_past_int64(device, dtype, number):
    for name in COMPARISONS:
        check(name, device, edge_values(np.dtype(dtype)), number)
    a = np.ones(2, dtype)
    if dtype == "float32" or (dtype == "uint64" and 0 < number < 2**64):
        check("multiply", device, a, number)
    else:
        with pytest.raises(ValueError, match="outside the range|more than 64 bits"):
            on(device, a) * number


def test_bfloat16_promotes_as_float16_does(device):
    a = pumice.ones(2, BFLOAT16, device=device)
    expected = {"bool": BFLOAT16, "uint8": BFLOAT16, "int16": "f4", "int32": "f8", "float16": "f4"}
    for other, dtype in expected.items():
        assert_same(a + a.astype(other), np.full(2, 2, dtype))
    assert_same(a * 1.5 + 1, np.full(2, 2.5, BFLOAT16))


@each_dtype
def test_casts(device, dtype):
    values = np.resize(edge_values(dtype), 101)
    for target in DTYPES:
        with np.errstate(all="ignore"):
            expected = (values.astype("f4") if dtype == BFLOAT16 else values).astype(target)
            if is_float(dtype) and target.kind in "iu":
                info, reals = np.iinfo(target), np.nan_to_num(values.astype("f8"))
                expected = np.array([min(max(int(x), info.min), info.max) for x in reals], target)
        assert_same(on(device, values).astype(target), expected)


def test_results_share_no_memory_with_inputs(device):
    x = pumice.arange(1, 4, device=device)
    results = [x.astype(x.dtype), +x, x**1, x.sum(()), x.cumsum(), pumice.clip(x), x[[0, 1, 2]]]
    results += [pumice.floor(x), pumice.sort(x), pumice.unique(x), pumice.concatenate([x])]
    for result in results:
        result[...] = 0
    assert x.tolist() == [1, 2, 3]
    x.astype(x.dtype, copy=False)[0] = 7
    assert x.tolist() == [7, 2, 3]


def test_float_remainders_are_exact_at_every_quotient(device):
    rng = np.random.default_rng(0)
    b = (rng.normal(size=50_000) * 10 ** rng.uniform(-20, 20, 50_000)).astype(np.float32)
    a = (b * np.round(2 ** rng.uniform(-1, 30, b.shape)) * rng.choice([-1, 1], b.shape)).astype(
        "f4"
    )
    for name in ["remainder", "floor_divide"]:
        check(name, device, a, b)


def test_operators_call_their_ops(device):
    a, b = np.array([[7], [-3], [2]], np.int32), np.array([1, 2, 5], np.int32)
    arithmetic = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
    for name in [*arithmetic, "and_", "or_", "xor", "lshift", "rshift"]:
        function, in_place = getattr(operator, name), getattr(operator, "i" + name.strip("_"))
        for left, right in [(on(device, a), on(device, b)), (a, on(device, b)), (on(device, a), b)]:
            assert_same(function(left, right), function(a, b))
        assert_same(function(3, on(device, b)), function(3, b))
        expected = b.astype(float if name == "truediv" else b.dtype)
        target = on(device, expected)
        assert in_place(target, 2) is target
        assert_same(target, in_place(expected, 2))
    for name in ["eq", "ne", "lt", "le", "gt", "ge"]:
        function = getattr(operator, name)
        assert_same(function(on(device, a), b.tolist()), function(a, b))
    for function in [operator.neg, operator.pos, operator.invert, abs]:
        assert_same(function(on(device, a)), function(a))
    assert on(device, a) != "text"
    with pytest.raises(TypeError, match="unsupported operand"):
        on(device, a) + object()


def test_out_takes_the_same_kind_or_a_later_one(device):
    for dtype, target in itertools.product(NUMPY_DTYPES, repeat=2):
        a, out = random_values(5, dtype), pumice.zeros((2, 5), target, device=device)
        if np.can_cast(dtype, target, "same_kind"):
            assert pumice.maximum(on(device, a), True, out=out) is out
            assert_same(out, np.maximum(a, True, out=np.zeros((2, 5), target)))
        else:
            with pytest.raises(TypeError, match="cannot take"):
                pumice.maximum(on(device, a), True, out=out)


@pytest.mark.parametrize("name", [*COMPARISONS, "logical_and", "logical_or", "logical_xor"])
def test_a_truth_value_goes_to_bool_or_the_inputs_dtype(device, name):
    a, b = np.array([0, 0, 2, 3], np.float32), np.array([0, 1, 2, 0], np.float32)
    x, y = on(device, a), on(device, b)
    with pytest.raises(TypeError, match="expected bool or the inputs' dtype, float32"):
        getattr(pumice, name)(x, y, out=x.astype("int32"))
    assert_same(getattr(pumice, name)(x, y, out=x.astype(bool)), getattr(np, name)(a, b))
    assert_same(getattr(pumice, name)(x, y, out=x), getattr(np, name)(a, b).astype("f4"))


def test_mismatches_are_named(device):
    a = pumice.ones((5, 3), device=device)
    with pytest.raises(ValueError, match=r"add: cannot broadcast \[5, 3\] with \[4\]"):
        a + pumice.ones(4, device=device)
    with pytest.raises(ValueError, match=r"result has shape \[5, 3\], but `out` has \[3\]"):
        pumice.add(a, a, out=a[0])
    with pytest.raises(TypeError, match="must be a Tensor"):
        pumice.add(a, a, out=np.ones((5, 3)))
    if device != "cpu":
        with pytest.raises(ValueError, match=f"add: got tensors on {device} and on cpu"):
            a + pumice.ones(3)


@each_dtype
def test_where_and_clip(device, dtype):
    a, b, mask = (
        random_values((9, 7), dtype),
        random_values(7, dtype, 1),
        random_values((9, 1), "?"),
    )
    x, y = on(device, a), on(device, b)
    assert_same(pumice.where(on(device, mask), x, y), np.where(mask, a, b))
    assert_same(pumice.where(x, 1, y), numpy_result(np.where, a != 0, 1, b))
    assert_same(pumice.where(x, 1, 2.5), np.where(a != 0, 1, 2.5))
    for bounds in [(2, 50), (None, 50), (2, None), (50, 2), (-1000, 1000), (-1000, None)]:
        assert_same(pumice.clip(x, *bounds), numpy_result(np.clip, a, *bounds))
    assert_same(pumice.clip(x, y, x[0], out=x), np.minimum(np.maximum(a, b), a[0]))


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_isclose(device, dtype):
    values = edge_values(dtype)
    x = on(device, values)
    for options in [{}, {"equal_nan": True}, {"rtol": 0.3}, {"atol": 1.0, "rtol": 0.0}]:
        expected = numpy_result(np.isclose, values[:, None], values, **options)
        assert_same(pumice.isclose(x[:, None], x, **options), expected)
    assert pumice.allclose(x, x, equal_nan=True) is True
    assert pumice.allclose(x, 1) is False
    assert pumice.allclose(x[:0], 1) is True
