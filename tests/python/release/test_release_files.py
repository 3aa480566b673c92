"""Stored model files and pickles still load, and give what they gave in their release."""

import pickle

import pinned_models
import pinned_objects
import pytest
from recordings import assert_as_recorded, files_like


@pytest.mark.parametrize("path", files_like("*.safetensors"))
def test_model_files(path, device):
    assert_as_recorded(pinned_models.run(path, device), path.with_suffix(".npz"))


@pytest.mark.parametrize("path", files_like("objects.pickle"))
def test_pickles(path, tmp_path):
    results = pinned_objects.use_objects(pickle.loads(path.read_bytes()), tmp_path)
    assert_as_recorded(results, path.with_suffix(".npz"))
