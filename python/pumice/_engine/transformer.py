"""The layers around a point transformer's attention."""

import functools
from typing import Literal, TypeAlias, get_args

from pumice._engine.graph import Layer
from pumice._engine.layers import window_attributes
from pumice._engine.sites import Window

Order: TypeAlias = Literal["z", "z-trans", "hilbert", "hilbert-trans"]

ORDERS: tuple[Order, ...] = get_args(Order)


def check_order(order: Order) -> None:
    if order not in ORDERS:
        raise ValueError(f"the order is {order!r}; expected one of {', '.join(ORDERS)}")


@functools.lru_cache(256)
def serialize_layer(order: Order, levels: int | None) -> Layer:
    """With `levels`, its second input is on the finer grid whose curve it continues."""
    check_order(order)
    if levels is None:
        return Layer("serialize", {"order": order})
    return Layer("serialize", {"order": order, "levels": levels}, inputs=("voxels", "voxels"))


@functools.lru_cache(256)
def rotary_layer(heads: int, base: float) -> Layer:
    return Layer("rotary", {"heads": heads, "base": base})


@functools.cache
def unpool_layer(window: Window) -> Layer:
    """`window` is that of the layer which it undoes."""
    options = {**window_attributes(window), "undoes": window.kind}
    return Layer("unpool", {"size": window.size}, options=options, window=window, reference="from")
