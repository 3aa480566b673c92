"""`torch.nn.functional` on a tensor's features. A loss gives a plain tensor."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.nn import functional

from pumice._engine import deferred
from pumice.minkowski._features import Features


def _of_features(function: Callable[..., Tensor]) -> Callable[..., Features]:
    return lambda input, *args, **kwargs: input._with(function(input.F, *args, **kwargs))


def _loss(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda input, *args, **kwargs: function(input.F, *args, **kwargs)


def relu(input: Features, inplace: bool = False) -> Features:
    held: Any = input._held
    out = deferred.relu(held, inplace) if type(held) is deferred.Pending else None
    return input._with(out or functional.relu(input.F, inplace))


alpha_dropout = _of_features(functional.alpha_dropout)
batch_norm = _of_features(functional.batch_norm)
celu = _of_features(functional.celu)
dropout = _of_features(functional.dropout)
elu = _of_features(functional.elu)
gelu = _of_features(functional.gelu)
glu = _of_features(functional.glu)
gumbel_softmax = _of_features(functional.gumbel_softmax)
hardshrink = _of_features(functional.hardshrink)
hardsigmoid = _of_features(functional.hardsigmoid)
hardswish = _of_features(functional.hardswish)
hardtanh = _of_features(functional.hardtanh)
leaky_relu = _of_features(functional.leaky_relu)
linear = _of_features(functional.linear)
log_softmax = _of_features(functional.log_softmax)
logsigmoid = _of_features(functional.logsigmoid)
normalize = _of_features(functional.normalize)
prelu = _of_features(functional.prelu)
relu6 = _of_features(functional.relu6)
rrelu = _of_features(functional.rrelu)
selu = _of_features(functional.selu)
sigmoid = _of_features(functional.sigmoid)
silu = _of_features(functional.silu)
softmax = _of_features(functional.softmax)
softmin = _of_features(functional.softmin)
softplus = _of_features(functional.softplus)
softshrink = _of_features(functional.softshrink)
softsign = _of_features(functional.softsign)
tanh = _of_features(functional.tanh)
tanhshrink = _of_features(functional.tanhshrink)
threshold = _of_features(functional.threshold)

binary_cross_entropy = _loss(functional.binary_cross_entropy)
binary_cross_entropy_with_logits = _loss(functional.binary_cross_entropy_with_logits)
cross_entropy = _loss(functional.cross_entropy)
hinge_embedding_loss = _loss(functional.hinge_embedding_loss)
kl_div = _loss(functional.kl_div)
l1_loss = _loss(functional.l1_loss)
mse_loss = _loss(functional.mse_loss)
multi_margin_loss = _loss(functional.multi_margin_loss)
multilabel_margin_loss = _loss(functional.multilabel_margin_loss)
multilabel_soft_margin_loss = _loss(functional.multilabel_soft_margin_loss)
nll_loss = _loss(functional.nll_loss)
poisson_nll_loss = _loss(functional.poisson_nll_loss)
smooth_l1_loss = _loss(functional.smooth_l1_loss)
soft_margin_loss = _loss(functional.soft_margin_loss)
