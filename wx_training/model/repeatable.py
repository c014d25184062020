"""Compiling a model's steps, in training and in forecasts, so that they can be repeated exactly."""

from collections.abc import Callable
from typing import Any

import jax


def repeatable_jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit`, such that the same input gives the same bits on a GPU too.

    XLA would otherwise choose a GPU's kernels by timing them, and let them add in any order.
    """
    return jax.jit(function, compiler_options={"xla_gpu_deterministic_ops": True}, **options)
