"""Solvers as native functions of a kernel in NVIDIA Warp. It needs warp-lang 1.20, but no CuPy.

Each thread takes one element of a soft body. It splits off the rotation of the element's
deformation gradient with a fused function, and solves with its stiffness by a descriptor.
"""

import numpy as np
import warp as wp

import soldx
from soldx import Arrangement, Function, Precision, Size, Thread, linalg

ELEMENTS = 1000


@soldx.fuse
def nearest_rotation(f):
    u, _, vt = linalg.svd(f)
    return u @ vt


SOLVERS = {
    "Rotation": nearest_rotation.as_solver(np.ones((1, 3, 3), np.float32), execution=Thread()),
    # Warp's matrices lie by rows.
    "Posv": Size(3) + Precision("f32") + Function("posv") + Arrangement("row_major") + Thread(),
}
TEXT = "\n".join(solver.source(name) for name, solver in SOLVERS.items())
wp.set_module_options(
    {
        "extra_build_options": wp.ModuleBuildOptions(extra_cuda_preamble=TEXT),
        "enable_backward": False,
    }
)


# A native function's body is C++, and it gets its own copy of each argument.
@wp.func_native("wp::mat33 r; Rotation::execute(f.data[0], r.data[0], nullptr); return r;")
def rotation(f: wp.mat33) -> wp.mat33: ...


@wp.func_native("int info; Posv::execute(a.data[0], b.c, &info); return info ? wp::vec3(NAN) : b;")
def solve(a: wp.mat33, b: wp.vec3) -> wp.vec3: ...


@wp.kernel
def displace(
    gradients: wp.array(dtype=wp.mat33),
    stiffness: wp.array(dtype=wp.mat33),
    forces: wp.array(dtype=wp.vec3),
    moves: wp.array(dtype=wp.vec3),
):
    i = wp.tid()
    r = rotation(gradients[i])
    moves[i] = r * solve(stiffness[i], wp.transpose(r) * forces[i])


def main(device="cuda"):
    rng = np.random.default_rng(0)
    f, k = np.eye(3) + 0.1 * rng.normal(size=(2, ELEMENTS, 3, 3))
    k, forces = k @ k.mT, rng.normal(size=(ELEMENTS, 3))
    given = (f, wp.mat33), (k, wp.mat33), (forces, wp.vec3)
    inputs = [wp.array(x, dtype=dtype, device=device) for x, dtype in given]
    moves = wp.empty(ELEMENTS, dtype=wp.vec3, device=device)

    wp.launch(displace, ELEMENTS, inputs, [moves], device=device)

    u, _, vt = np.linalg.svd(f)
    r = u @ vt
    expected = r @ np.linalg.solve(k, r.mT @ forces[..., None])
    error = np.abs(moves.numpy() - expected[..., 0]).max()
    print(f"{ELEMENTS} displacements differ from NumPy's by {error:.1e}")
    assert error < 1e-4


if __name__ == "__main__":
    main()
