"""Every released Python name is still there, and still takes the calls that it took."""

import pkgutil

import pytest
from pinned_signatures import describe, is_compatible
from recordings import entries_of


@pytest.mark.parametrize(("module", "released"), entries_of("signatures.json"))
def test_names_and_signatures(module, released):
    broken = []
    for name, description in released.items():
        # A dot imports a submodule, which is no attribute until then.
        separator = "." if description == "module" else ":"
        try:
            current = describe(pkgutil.resolve_name(module + separator + name))
        except AttributeError:
            current = "nothing"
        if not is_compatible(description, current):
            broken.append(f"{name}: released as {description}, but now {current}")
    assert broken == []


@pytest.mark.parametrize(
    ("current", "is_allowed"),
    [
        ("(x, /, a, b=1, *, c=2)", True),
        ("(renamed, a=0, b=1, c=2, new=3, **more)", True),
        ("(x, /, a, b=1, *, c=2, new)", False),
        ("(x, /, a, new=0, b=1, *, c=2)", False),
        ("(x, /, renamed, b=1, *, c=2)", False),
        ("(x, /, a, b=2, *, c=2)", False),
        ("(x, /, a, b, *, c=2)", False),
        ("(x, /, a, *, b=1, c=2)", False),
        ("(x, a, /, b=1, *, c=2)", False),
        ("(x, /, a, b=1)", False),
    ],
)
def test_only_additions_count_as_compatible(current, is_allowed):
    assert is_compatible("def (x, /, a, b=1, *, c=2)", f"def {current}") == is_allowed
