"""What NumPy's masks hide is never taken for data."""

import numpy as np
import pytest

import pumice
from command import SMALL_MODEL

MASKED = np.ma.masked_equal([1.0, 2.0, -9999.0], -9999)
INDICES = np.ma.masked_equal([0, 1, 2], 2)


class Variable:
    def __array__(self, dtype=None, copy=None):
        return MASKED


@pytest.mark.parametrize(
    "call",
    [
        lambda: pumice.asarray(MASKED),
        lambda: pumice.asarray([MASKED, MASKED]),
        lambda: pumice.asarray([[1.0], (np.ma.masked,)]),
        lambda: pumice.asarray(Variable()),
        lambda: pumice.from_dlpack(MASKED),
        lambda: pumice.mean(MASKED),
        lambda: pumice.ones(3) + MASKED,
        lambda: MASKED + pumice.ones(3),
        lambda: pumice.ones(3) == MASKED,
        lambda: pumice.ones(3) @ MASKED,
        lambda: pumice.ones(3)[INDICES],
        lambda: pumice.ones(3)[[INDICES]],
        lambda: pumice.ones(3).__setitem__(..., MASKED),
        lambda: pumice.full(3, np.ma.masked),
        lambda: pumice.arange(np.ma.masked),
        lambda: pumice.concatenate([MASKED, MASKED]),
        lambda: pumice.write_npy("/dev/null", MASKED),
        lambda: pumice.PointCloud({"intensity": INDICES}),
        lambda: pumice.write_cloud("/dev/null", np.eye(3), classes=INDICES, class_names=[*"abc"]),
    ],
)
def test_masked_entries_are_refused(call):
    with pytest.raises(ValueError, match=r"masked entries.*\.filled"):
        call()


def test_a_mask_that_hides_nothing_is_harmless():
    values = np.ma.array([1.0, 2.0], mask=[False, False])
    assert pumice.mean(values).item() == 1.5
    assert np.shares_memory(pumice.asarray(values).numpy(), values.data)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["array", "columns", "records"])
def test_masked_points_become_nan(tmp_path, form):
    expected = np.random.default_rng(0).uniform(0, 2, (50, 4))
    expected[3, 2] = expected[7, 3] = np.nan
    points = np.ma.masked_equal(np.nan_to_num(expected, nan=-9999), -9999)
    names = [*"xyz", "intensity"]
    if form == "columns":
        points = dict(zip(names, points.T, strict=True))
    elif form == "records":
        points = points.view([(name, "f8") for name in names])[:, 0]
    model = pumice.load(SMALL_MODEL)
    np.testing.assert_array_equal(model(points), model(expected))
    pumice.write_cloud(tmp_path / "out.npy", points)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), expected)
