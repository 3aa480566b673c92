"""What the networks have in common."""

from collections.abc import Mapping

from torch import Tensor

from pumice.models._checkpoint import load_tensors, without_wrapper
from pumice.torch import Module


class Network(Module):
    def load_upstream(self, state_dict: Mapping[str, Tensor]) -> None:
        """Loads a state dict from the network's own project, whose names and layouts may differ
        from those of `state_dict()`. A ValueError names the tensors that do not fit."""
        load_tensors(self, self._rename(without_wrapper(state_dict)))

    def _rename(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """The upstream tensors under this network's names."""
        return tensors
