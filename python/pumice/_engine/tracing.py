"""Finds the steps of a user's own block, such as a residual one, by running its `forward` on
stand-ins for the block and its input.

Only a function that can reach nothing but its arguments is tried. An attempt therefore has no
effect, and if the function does anything that the stand-ins lack, the block is called as usual.
"""

import dis
import functools
from types import FunctionType
from typing import TYPE_CHECKING, Any

from torch import nn

from pumice._engine import layers

if TYPE_CHECKING:
    from pumice._engine.fusion import Stretch

_IMPURE = {"STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME", "MAKE_FUNCTION", "PUSH_EXC_INFO"}


@functools.cache
def is_pure(function: Any, may_call_helpers: bool = True) -> bool:
    if type(function) is not FunctionType or function.__closure__ or function.__kwdefaults__:
        return False
    # A stand-in would answer for itself if asked for its class. OpenPCDet asks this one question.
    special = {name for name in function.__code__.co_names if name.startswith("__")}
    if special - ({"__dir__"} if "replace_feature" in function.__code__.co_consts else set()):
        return False
    for instruction in dis.get_instructions(function):
        if instruction.opname == "LOAD_GLOBAL":
            helper = function.__globals__.get(instruction.argval)
            if not (may_call_helpers and type(helper) is FunctionType and is_pure(helper, False)):
                return False
        elif instruction.opname in _IMPURE:
            return False
    return all(default is None for default in function.__defaults__ or ())


def add_block(stretch: "Stretch", block: nn.Module, value: int) -> int | None:
    start = len(stretch.steps)
    x = _Sparse(_Features(stretch, value, is_own=False), stretch.pending)
    try:
        out = type(block).forward(_Module(block, {}), x)
        result, stretch.pending = out.features._value, out._pending
    except Exception:
        return None
    # A step whose result is not used might still have had to update running statistics.
    used = {source for _, inputs, *_ in stretch.steps[start:] for source in inputs}
    is_used = used.issuperset(range(start + 1, len(stretch.steps)))
    return result if is_used and result == len(stretch.steps) > start else None


def _require(condition: object) -> None:
    if not condition:
        raise NotImplementedError


class _Features:
    __slots__ = ("_is_own", "_stretch", "_value")

    def __init__(self, stretch: "Stretch", value: int | None, is_own: bool = True) -> None:
        """Only what the block has made itself may be changed in place."""
        _require(value is not None)
        self._stretch, self._value, self._is_own = stretch, value or 0, is_own

    def _replace(self, other: "_Features") -> "_Features":
        _require(self._is_own)
        self._value = other._value
        return self

    def dim(self) -> int:
        return 2

    def relu(self) -> "_Features":
        return _Features(self._stretch, self._stretch.add(layers.RELU, (self._value,)))

    def __add__(self, other: "_Features") -> "_Features":
        return _Features(self._stretch, self._stretch.add_sum(self._value, other._value))

    def add_(self, other: "_Features") -> "_Features":
        return self._replace(self + other)

    __iadd__ = add_


class _Sparse:
    __slots__ = ("_features", "_pending")

    def __init__(self, features: _Features, pending: tuple[Any, ...]) -> None:
        self._features, self._pending = features, pending

    @property
    def features(self) -> _Features:
        return self._features

    def replace_feature(self, features: _Features) -> "_Sparse":
        makers = features._stretch.makers
        _require(makers[features._value] == makers[self._features._value])
        return _Sparse(features, self._pending)

    with_features = replace_feature

    def __add__(self, other: "_Sparse") -> "_Sparse":
        return _Sparse(self._features + other._features, self._pending)


class _Module:
    __slots__ = ("_known", "_module")

    def __init__(self, module: nn.Module, known: dict[int, "_Module"]) -> None:
        """`known` has the stand-ins so far, so that one module has one."""
        self._module, self._known = module, known

    def __getattr__(self, name: str) -> Any:
        # Unlike `getattr`, this finds no property, which could have an effect.
        state = vars(self._module)
        value = state[name] if name in state else state["_modules"][name]
        if isinstance(value, nn.Module):
            return self._known.setdefault(id(value), _Module(value, self._known))
        _require(value is None or type(value) in (bool, int, float, str))
        return value

    def __bool__(self) -> bool:
        return bool(self._module)

    def __call__(self, x: Any) -> Any:
        module, is_sparse = self._module, type(x) is _Sparse
        features: _Features = x._features if is_sparse else x
        stretch = features._stretch
        rule = stretch.fusion.find_rule(module)
        assert rule is not None
        if isinstance(module, nn.ReLU) and not is_sparse:
            return features._replace(features.relu()) if module.inplace else features.relu()
        is_identity = type(module) is nn.Identity
        _require(is_identity or is_sparse == isinstance(module, stretch.fusion.module_type))
        stretch.pending = x._pending if is_sparse else ()
        value = rule(stretch, module, features._value)
        if value == features._value:
            return x
        out = _Features(stretch, value)
        return _Sparse(out, stretch.pending) if is_sparse else out
