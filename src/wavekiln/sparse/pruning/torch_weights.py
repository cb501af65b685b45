"""Finds the weights of a PyTorch module's layers."""

from collections.abc import Sequence

from torch import Tensor, nn

from wavekiln.sparse.pruning.masks import Weight

CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
TRANSPOSED = (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)


def torch_weights(module: nn.Module) -> dict[Weight, Tensor]:
    """A parameter that several layers share is read as the first of them does."""
    found: dict[Tensor, Weight] = {}
    for path, layer in module.named_modules():
        for name, tensor in layer.named_parameters(path, recurse=False):
            if tensor.is_floating_point() and (weight := _as_weight(layer, name, tensor.shape)):
                found.setdefault(tensor, weight)
    return {weight: tensor for tensor, weight in found.items()}


def _as_weight(layer: nn.Module, name: str, shape: Sequence[int]) -> Weight | None:
    own = name.rpartition(".")[2]
    if isinstance(layer, CONVOLUTIONS + TRANSPOSED) and own == "weight":
        return Weight.of_convolution(name, shape, layer.groups, layer.transposed)
    if isinstance(layer, nn.RNNBase | nn.RNNCellBase) and own[:9] in ("weight_ih", "weight_hh"):
        return Weight.of_matrices(name, shape, False, shape[0] // layer.hidden_size)
    is_matrix = (
        (isinstance(layer, nn.Linear) and own == "weight")
        or (isinstance(layer, nn.LSTM) and own.startswith("weight_hr"))
        or (isinstance(layer, nn.MultiheadAttention) and own.endswith("proj_weight"))
    )
    return Weight.of_matrices(name, shape, False) if is_matrix else None
