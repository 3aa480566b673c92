"""Adding tensors with different indices."""

from pumice._engine import layers
from pumice._engine.dispatch import uncompiled
from pumice.spconv.pytorch.core import SparseConvTensor

__all__ = ["sparse_add", "sparse_add_hash_based"]


@uncompiled
def sparse_add(*tens: SparseConvTensor) -> SparseConvTensor:
    """The sum on the union of the indices, sorted. If that is as large as one operand, the result
    has that operand's `indice_dict`."""
    features, sites = tens[0].features, tens[0]._find_sites()
    for tensor in tens[1:]:
        features, sites = layers.merge(features, sites, tensor.features, tensor._find_sites())
    largest = max(tens, key=lambda tensor: tensor._find_sites().rows)
    total = largest._moved(features, sites)
    total.batch_size = max(tensor.batch_size for tensor in tens)
    if sites.rows != largest._find_sites().rows:
        total.indice_dict = {}
    return total


sparse_add_hash_based = sparse_add
