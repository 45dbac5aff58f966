"""Functions with the signatures of `torch.nn.functional`, on our kernels. Tensors are not copied."""

from ._attention import scaled_dot_product_attention
from ._convolution import conv1d, conv2d, conv_transpose2d

__all__ = ["conv1d", "conv2d", "conv_transpose2d", "scaled_dot_product_attention"]
