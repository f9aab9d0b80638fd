"""Time a call on one small matrix under JAX's `jit` and PyTorch's autograd, on the GPU."""

import os
import statistics
import time
from collections.abc import Callable
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.1")

import jax

from soldx import linalg

CALLS = 200  # few enough that the launch queue never fills


def report(name: str, call: Callable[[], Any], wait: Callable[[Any], Any]) -> None:
    wait(call())
    rounds = []
    for _ in range(7):
        start = time.perf_counter()
        for _ in range(CALLS):
            result = call()
        wait(result)
        rounds.append((time.perf_counter() - start) / CALLS)
    print(f"{name}: {statistics.median(rounds) * 1e6:.1f} microseconds", flush=True)


def under_jax() -> None:
    a = 2 * jax.numpy.eye(4)
    functions = {
        "jit of an addition": jax.jit(lambda a: a + 1),
        "jit of soldx's cholesky": jax.jit(linalg.cholesky),
        "jit of JAX's cholesky": jax.jit(jax.numpy.linalg.cholesky),
        "jit of the gradient of soldx's": jax.jit(jax.grad(lambda a: linalg.cholesky(a).sum())),
        "soldx's without jit": lambda a: linalg.cholesky(a, check=False),
        "the same, checked": linalg.cholesky,
    }
    for name, function in functions.items():
        report(name, lambda function=function: function(a), jax.block_until_ready)


def under_pytorch() -> None:
    import torch  # which takes seconds

    def wait(_: Any) -> None:
        torch.cuda.synchronize()

    plain = 2 * torch.eye(4, device="cuda")
    leaf = plain.clone().requires_grad_()
    for name, factor in {
        "soldx's": lambda a: linalg.cholesky(a, check=False),
        "PyTorch's": lambda a: torch.linalg.cholesky_ex(a).L,
    }.items():
        report(f"{name} on a tensor", lambda f=factor: f(plain), wait)
        report(f"{name}, recorded", lambda f=factor: f(leaf), wait)
        report(
            f"{name}, and back", lambda f=factor: torch.autograd.grad(f(leaf), leaf, plain), wait
        )


if __name__ == "__main__":
    under_jax()
    under_pytorch()
