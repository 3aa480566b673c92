"""The scenes that `pumice train --scenes` generates."""

import numpy as np
import pytest

from pumice._training import scenes
from pumice._training.dice import Dice
from pumice._training.scenes.plants import grow
from pumice._training.scenes.points import Kind, touches
from pumice._training.scenes.scanner import Scanner
from pumice._training.scenes.shapes import Box
from pumice._training.scenes.terrain import Terrain
from pumice._training.scenes.walls import Walls


def test_they_are_finite_repeat_and_have_every_kind():
    made = [scenes.generate(Dice(seed), 3000) for seed in range(60)]
    assert all(np.isfinite(scene.positions).all() for scene in made)
    assert set(np.concatenate([scene.labels for scene in made])) == set(Kind)
    np.testing.assert_array_equal(scenes.generate(Dice(7), 3000).positions, made[7].positions)


def scanned(height_at, lean):
    """A square of 40 m at 25 pulses a square metre."""
    terrain, dice = Terrain(20), Dice(0)
    terrain.heights += height_at(terrain.x)
    x, y = (dice.uniforms(40_000, -20, 20) for _ in range(2))
    return Walls(terrain, dice).ray_ends(x, y, (lean, 0.0), 1)


@pytest.mark.parametrize("lean", [-0.4, 0, 0.4])
def test_a_retaining_wall_has_a_face_or_a_shadow_and_no_ramp(lean):
    positions, kinds = scanned(lambda x: 4 * (x > 0), lean)
    x, _, z = positions[kinds == Kind.GROUND].T
    assert set(z) == {0, 4}
    assert x[z == 0].max() == pytest.approx(-4 * max(lean, 0), abs=0.45)
    faces = positions[kinds == Kind.UNKNOWN]
    assert len(faces) == pytest.approx(25 * 40 * 4 * max(-lean, 0), rel=0.2)
    assert (abs(faces[:, 0]) < 0.3).all()


def test_a_steep_slope_is_no_wall():
    positions, kinds = scanned(lambda x: 2 * x, 0.4)
    assert len(kinds) == 40_000 and (kinds == Kind.GROUND).all()
    np.testing.assert_allclose(positions[:, 2], 2 * positions[:, 0], atol=0.01)


def test_land_that_is_all_in_shadow_gives_no_points():
    terrain = Terrain(20)
    terrain.heights += 50 * terrain.x
    bare = grow(terrain, Dice(0), 0)
    scans = [Scanner(Dice(seed), 1).scan(Box(0, 0, 9, 9), terrain, [], bare) for seed in range(30)]
    assert {len(scan.labels) > 0 for scan in scans} == {False, True}


def test_a_narrow_ridge_between_walls_is_unlabelled():
    for width, kind in (4, Kind.UNKNOWN), (14, Kind.GROUND):
        positions, kinds = scanned(lambda x, half=width / 2: 3 * (abs(x) < half), 0)
        assert set(kinds[abs(positions[:, 0]) < 1.5]) == {kind}


def test_touching_is_true_within_half_the_reach_and_false_past_one_and_a_half():
    positions, others = np.random.default_rng(0).uniform(-6, 6, (2, 400, 3)).astype(np.float32)
    distance = abs(positions[:, None] - others).max(axis=2).min(axis=1)
    found = touches(positions, others, 0.8)
    assert set(found[distance < 0.4]) == {True}
    assert set(found[distance > 1.2]) == {False}
