"""Patch attention in a model file, on every device, against NumPy in float64."""

import numpy as np
import pytest
from model_files import Network

import pumice

# In relative norm.
TOLERANCES = {"float32": 1e-5, "float16": 1e-3}


def z_order(cells):
    keys = [(b, *zip(*(f"{value:08b}" for value in cell), strict=True)) for b, *cell in cells]
    return np.array(sorted(range(len(cells)), key=keys.__getitem__))


def attended(cells, qkv, heads, patch_size, scale):
    q, k, v = qkv.astype(np.float64).reshape(len(qkv), 3, heads, -1).transpose(1, 2, 0, 3)
    order, result = z_order(cells), np.empty_like(v)
    for batch in np.unique(cells[:, 0]):
        rows = order[cells[order, 0] == batch]
        for start in range(0, len(rows), patch_size):
            queries, keys = rows[start:][:patch_size], rows[: start + patch_size][-patch_size:]
            scores = q[:, queries] @ k[:, keys].mT * (scale or q.shape[-1] ** -0.5)
            weights = np.exp(scores - scores.max(-1, keepdims=True))
            result[:, queries] = weights / weights.sum(-1, keepdims=True) @ v[:, keys]
    return result.transpose(1, 0, 2).reshape(len(qkv), -1)


def compare(device, dtype, counts, heads, size, patch_size, scale=None, spread=1):
    """`counts` has each batch's voxels. The result is written between other columns."""
    random = np.random.default_rng(size)
    numbers = [random.choice(20**3, count, False) + i * 20**3 for i, count in enumerate(counts)]
    shuffled = random.permutation(np.concatenate(numbers))
    cells = np.stack(np.unravel_index(shuffled, (len(counts), 20, 20, 20)), 1).astype(np.int32)
    qkv = random.normal(0, spread, (len(cells), 3 * heads * size)).astype(dtype).astype(np.float32)

    net = Network(channels=qkv.shape[1])
    net.metadata = {"version": 1, "voxel_input": {"dims": 3, "channels": qkv.shape[1]}}
    order = net.node("serialize", "input", order="z")
    attributes = {"heads": heads, "patch_size": patch_size} | ({"scale": scale} if scale else {})
    alone, joined = (net.node("patch_attention", "input", order, **attributes) for _ in range(2))
    column = net.node("columns", "input", start=0, stop=1)
    wide = net.concatenate(column, joined, column)
    model = pumice.load(net.to_bytes(alone, wide), device=device, dtype=dtype)
    outputs = model.run_voxels(cells, qkv)

    actual, expected = outputs[alone].values.numpy(), attended(cells, qkv, heads, patch_size, scale)
    assert np.linalg.norm(actual - expected) <= TOLERANCES[dtype] * np.linalg.norm(expected)
    assert np.abs(actual - expected).max() <= 10 * TOLERANCES[dtype] * np.abs(expected).max()
    np.testing.assert_array_equal(
        outputs[wide].values.numpy(), np.hstack([qkv[:, :1], actual, qkv[:, :1]])
    )


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("size", [1, 7, 8, 16, 18, 24, 32, 40, 64])
def test_each_head_size(device, dtype, size):
    compare(device, dtype, [330, 0, 90], 3, size, 150)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("size", [16, 18])
@pytest.mark.parametrize(
    ("counts", "patch_size"),
    [
        pytest.param([256], 128, id="whole_patches"),
        pytest.param([1100], 1024, id="ragged_last_patch"),
        pytest.param([129], 128, id="one_row_over"),
        pytest.param([77], 1024, id="fewer_rows_than_a_patch"),
        pytest.param([1], 48, id="one_row"),
        pytest.param([20], 1, id="patches_of_one"),
        pytest.param([0, 100, 48, 1, 0, 47, 49], 48, id="batches"),
    ],
)
def test_each_division_into_patches(device, dtype, size, counts, patch_size):
    compare(device, dtype, counts, 2, size, patch_size)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("size", [16, 18])
def test_sharp_scores_do_not_overflow(device, dtype, size):
    compare(device, dtype, [300], 2, size, 256, scale=0.4, spread=5)
