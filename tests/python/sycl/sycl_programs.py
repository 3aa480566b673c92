"""Work that test_sycl.py runs in a process of its own: `sycl_programs.py DEVICE FUNCTION`."""

import ctypes
import itertools
import os
import sys

import ml_dtypes
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import pumice

sys.path.append(os.path.join(os.path.dirname(__file__), "../network"))
from model_files import scene, small_unet

DEVICE = sys.argv[1]
RANDOM = np.random.default_rng(0)


def whole_numbers(*shape, dtype="float32"):
    """On the host and on the device. Their sums are exact in any order."""
    values = RANDOM.integers(-2, 3, shape).astype(dtype)
    return values, pumice.asarray(values, device=DEVICE)


def check_products(dtype, sizes):
    for (m, k, n), turn_a, turn_b, skip in itertools.product(sizes, *[range(2)] * 3):
        operands = []
        for shape, turned in [((m, k), turn_a), ((k, n), turn_b), ((m, n), False)]:
            rows, columns = shape[::-1] if turned else shape
            pair = (x[..., skip:] for x in whole_numbers(2, rows, columns + skip, dtype=dtype))
            operands.append([x.transpose(0, 2, 1) if turned else x for x in pair])
        (a, x), (b, y), (c, z) = operands
        expected = 2 * (a.astype(float) @ b.astype(float)) - c.astype(float)
        pumice.addmm(z, x, y, beta=-1, alpha=2, out=z)
        assert_array_equal(z.numpy(), expected.astype(dtype))


def check_convolution():
    """With weights on the edges, and taps that repeat."""
    (filters, w), (features, x), (weights, importance) = (
        whole_numbers(*shape) for shape in [(40, 21, 70), (300, 21), (2100,)]
    )
    index, taps = RANDOM.integers(0, 300, 2100, np.int32), RANDOM.integers(0, 40, 2100, np.uint8)
    products = np.einsum("e,ei,eio->eo", weights, features[index], filters[taps])
    lists = [pumice.asarray(part, device=DEVICE) for part in (index, taps, np.arange(301) * 7)]
    result = pumice.ops.sparse_conv(w, x, None, *lists[:2], importance, lists[2])
    assert_array_equal(result.numpy(), products.reshape(300, 7, 70).sum(1))


def check_tensor_ops():
    for shape in [(300, 517), (9001, 3)]:
        (a, x), (b, y) = whole_numbers(*shape), whole_numbers(*shape[::-1])
        assert_array_equal((x + y.T).numpy(), a + b.T)
        assert_array_equal((x + x[0]).numpy(), a + a[0])
        for axis in range(2):
            assert_array_equal(x.sum(axis).numpy(), a.sum(axis))


def whole_network():
    """A GPU sorts the rows of all the network's maps together."""
    net = small_unet()
    coarse = net.layer("strided_conv", net.nodes[-1]["name"], 8, stride=2, padding=1)
    net.layer("inverse_conv", net.conv(coarse, 8, size=(5, 3, 3)), 3, of=coarse)
    ours, expected = (pumice.load(net.to_bytes(), name)(scene()) for name in (DEVICE, "cpu"))
    assert_allclose(ours, expected, atol=1e-4)


def every_product():
    # Whole tiles, ragged ones, and a depth that is cut into slices.
    sizes = [(64, 16, 64), (70, 37, 19), (20, 700, 33), (250, 43, 256)]
    for dtype in ["float32", "float64", "float16", ml_dtypes.bfloat16]:
        check_products(dtype, sizes)
    check_convolution()
    check_tensor_ops()


def within_small_limits():
    check_products("float32", [(250, 43, 256)])
    check_convolution()
    check_tensor_ops()
    a = np.eye(40, dtype="float32") * 2
    assert_array_equal(pumice.linalg.inv(pumice.asarray(a, device=DEVICE)).numpy(), a / 4)


def products_on_matrix_units():
    sizes = [(64, 16, 64), (70, 37, 19), (20, 700, 33), (250, 43, 256)]
    for dtype in ["float16", ml_dtypes.bfloat16]:
        check_products(dtype, sizes)
    (a, x), (b, y) = whole_numbers(130, 70), whole_numbers(70, 90)
    assert_array_equal(pumice.matmul(x, y, allow_tf32=True).numpy(), a @ b)


def too_large_a_block():
    try:
        pumice.empty(300 << 20, "uint8", device=DEVICE)
    except MemoryError as error:
        print("refused:", error)


def after_open3ds_tbb():
    ctypes.CDLL(os.environ["TBB"])
    try:
        pumice.zeros(1, device=DEVICE)
    except RuntimeError as error:
        print("refused:", error)


def mark(text):
    ctypes.CDLL(None).fflush(None)
    os.write(sys.stdout.fileno(), f"\nmark: {text}\n".encode())


def marked_ops():
    """Runs each op twice, since the first run may fill caches, and marks off the second."""
    (a, x), (_, points), (_, w) = (whole_numbers(*s) for s in [(64, 64), (5000, 3), (64, 3)])
    mask = x > 0
    ops = {
        "upload": lambda: pumice.asarray(a, device=DEVICE),
        "host operand": lambda: x + a,
        "scalar": lambda: x * 2,
        "broadcast": lambda: (points + points[0], points * points[:, :1]),
        "where": lambda: pumice.where(mask, x, 0),
        "cast": lambda: x.astype("int32"),
        "create": lambda: [make(9, device=DEVICE) for make in (pumice.zeros, pumice.arange)],
        "eye": lambda: pumice.eye(9, dtype="float32", device=DEVICE),
        "assign": lambda: x.copy().__setitem__((slice(None), 0), 1),
        "join": lambda: pumice.concatenate([x, x.T]),
        "triangle": lambda: pumice.triu(x),
        "reduce": lambda: (x.sum(), x.mean(0), x.argmax(1), mask.any()),
        "scan": lambda: x.cumsum(0),
        "sort": lambda: pumice.argsort(points[:, 0]),
        "matmul": lambda: (x @ x, x @ w),
        "det": lambda: pumice.linalg.det(x),
        "read": lambda: x.sum().item(),
    }
    for name, op in ops.items():
        op()
        mark(name)
        op()
        mark("")


globals()[sys.argv[2]]()
