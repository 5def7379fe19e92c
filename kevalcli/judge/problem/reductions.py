"""How many elements a reference reduces to one. The more there are, the better rounding hides the share of each."""

import math
from typing import Any, NamedTuple

import torch
from torch.nn.parameter import is_lazy

_VARIANCES = frozenset({"var", "std", "var_mean", "std_mean"})
_SHRINKING = _VARIANCES | {"sum", "nansum", "mean", "nanmean", "logsumexp", "amax", "amin", "max", "min"}
_LENGTHS = frozenset({"norm", "linalg_norm", "linalg_vector_norm", "cosine_similarity", "pairwise_distance"})
_LOSSES = frozenset({"mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "kl_div"})
_ALONG_AN_AXIS = frozenset({"softmax", "log_softmax", "softmin", "normalize"})
_CENTRING = _VARIANCES | {"layer_norm", "group_norm", "instance_norm"}
_SUBTRACTIONS = frozenset({"sub", "isub", "rsub", "subtract"})
MAXIMA = frozenset(
    {"max", "amax", "argmax", "cummax", "topk", "softmax", "log_softmax", "logsumexp", "logcumsumexp", "cross_entropy"}
    | {f"max_pool{rank}d" for rank in (1, 2, 3)}
)
ATTENTION = frozenset({"scaled_dot_product_attention", "multi_head_attention_forward"})
_SCORES = frozenset({"matmul", "bmm", "baddbmm", "einsum"})


class Reductions(NamedTuple):
    longest: int = 0
    centred: int = 0
    """The length of the last one whose mean may have been subtracted."""
    averaged: int = 0
    """The length of the last sum or mean."""
    takes_maximum: bool = False
    has_scores: bool = False
    attends: bool = False
    """Whether a softmax follows a product that may be of two activations."""

    def after(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> "Reductions":
        """With one more call of the torch function of that name."""
        return self._with_length(name, args, kwargs, result)._replace(
            takes_maximum=self.takes_maximum or name in MAXIMA,
            has_scores=self.has_scores or name in _SCORES,
            attends=self.attends or name in ATTENTION or (name == "softmax" and self.has_scores),
        )

    def _with_length(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> "Reductions":
        if name in _SUBTRACTIONS and self.averaged:
            return self._replace(centred=self.averaged)
        source = args[0] if args else None
        if not (isinstance(source, torch.Tensor) and source.is_floating_point()) or source.is_nested or is_lazy(source):
            return self
        if not (length := _length(name, source, [*args[1:], *kwargs.values()], kwargs, result)):
            return self
        centred = length if name in _CENTRING else self.centred
        averaged = length if name in ("sum", "mean") else self.averaged
        return self._replace(longest=max(self.longest, length), centred=centred, averaged=averaged)


def _length(name: str, source: torch.Tensor, others: list[Any], kwargs: dict[str, Any], result: Any) -> int:
    shape = source.shape
    if name in _SHRINKING or name in _LENGTHS or name in _LOSSES:
        result = result[0] if isinstance(result, tuple) else result
        return source.numel() // max(1, result.numel()) if isinstance(result, torch.Tensor) else 0
    if name in _ALONG_AN_AXIS and shape:
        axis = kwargs.get("dim", others[0] if others else None)
        return shape[axis % len(shape) if isinstance(axis, int) else -1]
    if name in ("layer_norm", "rms_norm") and others and isinstance(others[0], tuple | list):
        return int(math.prod(others[0]))
    if name == "group_norm" and others and isinstance(others[0], int):
        return math.prod(shape[1:]) // others[0]
    if name == "instance_norm":
        return math.prod(shape[2:])
    if name == "batch_norm":
        return shape[0] * math.prod(shape[2:])
    return max(shape[:2], default=0) if name == "cross_entropy" else 0
