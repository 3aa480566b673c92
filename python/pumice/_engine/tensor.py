"""What the sparse tensors of all front ends have in common."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor
from torch.utils import _pytree

from pumice._engine.sites import Sites


def _take_apart(tensor: "SparseBase") -> tuple[list[Any], Any]:
    rest = dict(vars(tensor))
    del rest[tensor._features_attribute]
    return [tensor._features], (type(tensor), rest)


def _put_together(leaves: Iterable[Any], context: Any) -> Any:
    kind, rest = context
    tensor = object.__new__(kind)
    vars(tensor).update(rest)
    (tensor._features,) = leaves
    return tensor


class SparseBase:
    """What fusion and `export` need of a sparse tensor."""

    _features: Tensor
    # Where an instance keeps them.
    _features_attribute = "_features"
    # The order of the coordinates, if the front end has a convention for it.
    _usual_axes: str | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        # Unless it finds the features in a model's result, DistributedDataParallel with
        # `static_graph` never averages the gradients.
        super().__init_subclass__(**options)
        _pytree.register_pytree_node(cls, _take_apart, _put_together)

    def _find_sites(self) -> Sites:
        raise NotImplementedError

    def _count_batches(self) -> int:
        raise NotImplementedError
