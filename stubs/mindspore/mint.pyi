from collections.abc import Callable
from typing import Any

from . import Tensor

_tensor: Callable[..., Tensor]
abs = add = all = amax = amin = arange = argmax = cat = cdist = clone = cumsum = div = gather = gt = _tensor
index_add = index_select = logical_not = lt = matmul = mean = mul = nonzero = pow = scatter = _tensor
clamp = floor = log = ne = sqrt = sub = sum = where = zeros = zeros_like = _tensor
_pair: Callable[..., tuple[Tensor, Tensor]]
sort = topk = _pair
nn: Any
