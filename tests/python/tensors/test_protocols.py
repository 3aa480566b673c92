"""A Tensor as a Python object."""

import copy
import operator
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from tensor_samples import assert_same, each_dtype, edge_values, on

import pumice


def test_one_element_is_a_number(device):
    x = pumice.arange(4, device=device)
    assert (bool(x[0]), int(x[1:2]), float(x[2]), "abcd"[x[3]]) == (False, 1, 2.0, "d")
    assert f"{x.mean():.2f}" == "1.50"
    with pytest.raises(ValueError, match="one element is needed"):
        bool(x)
    with pytest.raises(TypeError, match="expected one integer"):
        operator.index(x.mean())


def test_a_tensor_is_a_sequence_of_rows(device):
    x = pumice.arange(6, device=device).reshape(3, 2)
    assert len(x) == 3
    assert [row.tolist() for row in x] == [[0, 1], [2, 3], [4, 5]]
    assert 5 in x
    assert 6 not in x
    assert x[None].mT.shape == (1, 2, 3)
    for action in [len, iter, hash]:
        with pytest.raises(TypeError):
            action(x[0, 0])


@each_dtype
def test_pickles_and_copies_keep_the_device_and_share_nothing(device, dtype):
    a = edge_values(dtype)
    x = on(device, a)[::-1]
    copies = [pickle.loads(pickle.dumps(x)), copy.copy(x), copy.deepcopy(x)]
    x[...] = 0
    for other in copies:
        assert other.device == device
        assert_same(other, a[::-1])


def test_printing(device):
    x = pumice.arange(-1, 11, device=device).reshape(2, 2, 3)
    assert str(x) == "[[[-1,  0,  1],\n  [ 2,  3,  4]],\n\n [[ 5,  6,  7],\n  [ 8,  9, 10]]]"
    assert repr(x[0] > 0) == (
        "Tensor([[false, false,  true],\n"
        f"        [ true,  true,  true]], dtype=bool, device='{device}')"
    )
    assert str(on(device, [0.1, 2, 1e20, -np.inf, np.nan])) == "[  0.1,   2.0, 1e+20,  -inf,   nan]"
    assert str(on(device, np.float16(0.1))) == "0.1"
    assert repr(x[:0]) == f"Tensor([], shape=(0, 2, 3), dtype=int64, device='{device}')"
    huge = pumice.broadcast_to(pumice.arange(7, device=device), (10**12, 7))
    row = "[0, 1, 2, ..., 4, 5, 6]"
    assert str(huge) == "[" + ",\n ".join([row] * 3 + ["..."] + [row] * 3) + "]"
    assert max(map(len, str(pumice.arange(999, device=device)).splitlines())) <= 80


@each_dtype
def test_printed_numbers_read_back_exactly(device, dtype):
    a = edge_values(dtype)
    words = str(on(device, a)).strip("[]").replace("true", "1").replace("false", "0").split(",")
    numbers = [int(word) if dtype.kind in "biu" else float(word) for word in words]
    assert_same(pumice.asarray(numbers, dtype), a)


def test_other_threads_run_during_an_op():
    x = pumice.ones(1 << 20, "f4")
    started, seen = threading.Event(), []
    other = threading.Thread(target=lambda: started.wait() and seen.append(True))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So that only a release of the GIL lets the other thread run.
    try:
        started.set()
        for _ in range(1000):
            if not seen:
                pumice.arctan(x)
        assert seen
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_loops_of_every_vector_width_give_the_same_arithmetic():
    program = """
import hashlib, numpy as np, pumice
digest = hashlib.sha256()
values = pumice.asarray(np.random.default_rng(0).uniform(0.01, 1, (301, 67)))
for dtype in ["uint8", "int32", "float16", "float32", "float64"]:
    x = (values * (1 if "float" in dtype else 100)).astype(dtype)
    parts = [x.sum(0), x.sum(1), x.max(), x.T.copy(), x < x[0], x // x[0], x * x[:, :1]]
    parts += [pumice.sqrt(x), pumice.round(x), x.astype("float16"), x.astype("int16")]
    parts += [x % x[0], x // 3, x.argmax(1), x.argmin(), x[:, 1:4].copy() @ x[:3, :3]]
    assert np.allclose(pumice.sin(x), np.sin(x.numpy()), atol=1e-3)
    digest.update(b"".join(part.numpy().tobytes() for part in parts))
print(digest.hexdigest())
"""
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PUMICE_SIMD": s}
        )
        for s in ("", "avx2", "sse2")
    }
    assert len(digests) == 1
