"""What the tests of the point ops share."""

import numpy as np

import pumice


def on(device, op, *arguments, **options):
    """Runs `op` with its arrays on `device`, and returns NumPy's in place of its tensors."""

    def moved(value):
        return pumice.asarray(value, device=device) if isinstance(value, np.ndarray) else value

    def read(tensor):
        assert tensor is None or tensor.device == device
        return None if tensor is None else tensor.numpy()

    result = op(*map(moved, arguments), **{name: moved(value) for name, value in options.items()})
    return type(result)(*map(read, result)) if isinstance(result, tuple) else read(result)


def splits_of(lengths):
    return np.cumsum([0, *lengths])


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
