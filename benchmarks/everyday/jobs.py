"""Time whole jobs and their gradients: the same code under soldx.fuse, jax.jit and torch.func.

A job is written for one problem over `ops`, which holds the few things that the libraries spell
differently. A gradient's time includes the forward pass; soldx's goes through PyTorch's autograd.
"""

import argparse
import functools
import os
import types

import numpy as np

from .rows import appending, attempt, seconds, steady

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def alignment(ops, p, q):
    """The squared distance of two point sets after the best rotation (Kabsch)."""
    p, q = p - p.mean(0), q - q.mean(0)
    u, _, vt = ops.svd(p.T @ q)
    turn = ops.xp.sign(ops.det(u @ vt))
    rotation = u @ vt + (turn - 1) * (u[:, 2:] @ vt[2:])
    return ((p @ rotation - q) ** 2).sum()


def kriging(ops, x, y, theta):
    """One term of Vecchia's Gaussian-process likelihood: a point given its 31 neighbours."""
    squares = ((x[:, None] - x[None]) ** 2).sum(2)
    factor = ops.cholesky(theta[0] * ops.xp.exp(-squares / theta[1]) + theta[2] * ops.eye(32))
    return ops.xp.log(factor[-1, -1]) + ops.forward(factor, y)[-1] ** 2 / 2


def kalman_step(ops, f, q, state, y):
    x, p = f @ state[0], f @ state[1] @ f.T + q
    s, miss = p[:2, :2] + ops.eye(2), y - x[:2]
    gain = ops.solve_positive(s, p[:2]).T
    surprise = miss @ ops.solve_positive(s, miss) + ops.xp.log(s[0, 0] * s[1, 1] - s[0, 1] ** 2)
    return x + gain @ miss, p - gain @ p[:2], state[2] + surprise / 2


def likelihood(ops, ys, x, f, q):
    """A Kalman filter's negative log-likelihood of 200 measurements."""
    return ops.loop(200, lambda i, s: kalman_step(ops, f, q, s, ys[i]), (x, q, 0 * x[0]))[2]


def track(ops, ys, x, f, q):
    """The same filter, keeping each of 1,000 states."""

    def step(state, y):
        state = kalman_step(ops, f, q, state, y)
        return state, state[0]

    return ops.scan(step, (x, q, 0 * x[0]), ys)[1]


def regulator(ops, a, b):
    """The cost of a 50-step linear-quadratic regulator with 12 states and 4 controls."""

    def step(_, p):
        gain = ops.solve_positive(b.T @ p @ b + ops.eye(4), b.T @ p @ a)
        p = ops.eye(12) + a.T @ p @ (a - b @ gain)
        return (p + p.T) / 2

    return (ops.loop(50, step, ops.eye(12) + 0 * a) * ops.eye(12)).sum()


def curve_fit(ops, y, c, t):
    """Twenty damped Gauss-Newton steps that fit a peak to 64 samples."""

    def step(_, c):
        z = (t - c[1]) / c[2]
        peak = ops.xp.exp(-z * z / 2)
        j = ops.xp.stack([peak, c[0] * peak * z / c[2], c[0] * peak * z * z / c[2], 1 + 0 * t])
        return c + ops.solve_positive(j @ j.T + 0.01 * ops.eye(4), j @ (y - c[0] * peak - c[3]))

    return ops.loop(20, step, c)


def arguments(name, batch):
    normal = functools.partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    if name == "alignment":
        p = normal((batch, 32, 3)) * [1, 2, 3]
        return p, p[..., [1, 2, 0]] + 0.3 * normal(p.shape)
    if name == "kriging":
        return normal((batch, 32, 2)), normal((batch, 32)), np.array([1, 0.5, 0.1])
    if name in ("likelihood", "track"):
        ys = normal((batch, 200 if name == "likelihood" else 1000, 2))
        return ys, normal((batch, 6)), 0.9 * np.eye(6) + 0.1 * np.eye(6, k=2), 0.1 * np.eye(6)
    if name == "regulator":
        return 0.2 * normal((batch, 12, 12)), normal((batch, 12, 4))
    t = np.linspace(-3, 3, 64)
    y = 2 * np.exp(-t * t / 2) + 0.05 * normal((batch, 64))
    return y, [1.8, 0.1, 1.1, 0] + 0.02 * normal((batch, 4)), t


# The job, its batch, and the positions of its shared arguments and of the one to differentiate by.
JOBS = {
    "alignment": (alignment, 1 << 18, (), 0),
    "kriging": (kriging, 1 << 17, (2,), 2),
    "likelihood": (likelihood, 1 << 15, (2, 3), 2),
    "track": (track, 1 << 14, (2, 3), None),
    "regulator": (regulator, 1 << 15, (), 0),
    "curve_fit": (curve_fit, 1 << 18, (2,), None),
}


def with_soldx(job, shared):
    import soldx

    la = soldx.linalg
    ops = types.SimpleNamespace(
        xp=np, svd=la.svd, det=la.det, cholesky=la.cholesky, loop=soldx.loop,
        scan=lambda *x: soldx.scan(*x),
        eye=lambda n: np.eye(n, dtype=np.float32),
        forward=lambda a, b: la.solve_triangular(a, b, lower=True),
        solve_positive=lambda a, b: la.solve(a, b, assume_a="pos"),
    )  # fmt: skip
    named = {
        2: lambda a, b: job(ops, a, b),
        3: lambda a, b, c: job(ops, a, b, c),
        4: lambda a, b, c, d: job(ops, a, b, c, d),
    }[job.__code__.co_argcount - 1]
    return soldx.fuse(shared=tuple("abcd"[i] for i in shared))(named)


def with_torch(job, shared):
    import torch

    def loop(count, body, state):
        return functools.reduce(lambda s, i: body(i, s), range(count), state)

    def scan(body, state, xs):
        kept = []
        for x in xs.unbind():
            state, y = body(state, x)
            kept.append(y)
        return state, torch.stack(kept)

    la, device = torch.linalg, "cuda" if torch.cuda.is_available() else "cpu"
    ops = types.SimpleNamespace(
        xp=torch, svd=la.svd, det=la.det, cholesky=lambda a: la.cholesky_ex(a)[0],
        loop=loop, scan=scan, eye=functools.cache(lambda n: torch.eye(n, device=device)),
        forward=lambda a, b: la.solve_triangular(a, b[:, None], upper=False)[:, 0],
        solve_positive=lambda a, b: la.solve_ex(a, b)[0],
    )  # fmt: skip
    axes = tuple(None if i in shared else 0 for i in range(job.__code__.co_argcount - 1))
    return torch.func.vmap(functools.partial(job, ops), axes)


def with_jax(job, shared):
    import jax
    import jax.numpy as jnp
    import jax.scipy.linalg as sla

    jax.config.update("jax_default_matmul_precision", "highest")
    ops = types.SimpleNamespace(
        xp=jnp, svd=jnp.linalg.svd, det=jnp.linalg.det, cholesky=jnp.linalg.cholesky,
        loop=functools.partial(jax.lax.fori_loop, 0), scan=jax.lax.scan, eye=jnp.eye,
        forward=lambda a, b: sla.solve_triangular(a, b, lower=True),
        solve_positive=lambda a, b: sla.solve(a, b, assume_a="pos"),
    )  # fmt: skip
    axes = tuple(None if i in shared else 0 for i in range(job.__code__.co_argcount - 1))
    return jax.vmap(functools.partial(job, ops), axes)


@functools.cache
def work_of(library, name, gradient, batch, device="cuda"):
    """A function of no arguments that does the job and returns one array."""
    import torch

    job, _, shared, by = JOBS[name]
    given = [np.ascontiguousarray(x, np.float32) for x in arguments(name, batch)]
    if library == "jax":
        import jax

        f, given = with_jax(job, shared), [jax.numpy.asarray(x) for x in given]
        jitted = jax.jit(jax.grad(lambda *x: f(*x).sum(), by) if gradient else f)
        return lambda: jax.block_until_ready(jitted(*given))
    f = (with_soldx if library == "soldx" else with_torch)(job, shared)
    given = [torch.from_numpy(x).to(device) for x in given]
    if not gradient:
        return lambda: f(*given)
    given[by].requires_grad_()
    return lambda: torch.autograd.grad(f(*given).sum(), given[by])[0]


def measure(library, name, gradient):
    batch = JOBS[name][1]
    work = work_of(library, name, gradient, batch)
    first, result = seconds(work)
    row = {"ns": f"{steady(work, seconds(work)[0]) * 1e9 / batch:.5g}", "batch": batch}
    if library == "soldx":
        want = work_of("torch", name, gradient, batch)()
        row["error"] = f"{float((result - want).norm() / want.norm()):.2g}"
    return row | {"first_s": round(first, 2)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", required=True)
    parser.add_argument("--libraries", nargs="+", default=["soldx"], help="torch jax")
    parser.add_argument("--jobs", nargs="+", default=list(JOBS))
    args = parser.parse_args()
    with appending(args.out, "jobs") as append:
        for name in args.jobs:
            for gradient in [False] if JOBS[name][3] is None else [False, True]:
                for library in args.libraries:
                    row = attempt(measure, library, name, gradient)
                    append(name + "_gradient" * gradient, 0, "float32", library, **row)


if __name__ == "__main__":
    main()
