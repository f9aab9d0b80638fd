"""A point cloud's normals: the direction in which each point's neighbours spread the least."""

import numpy as np

import soldx


@soldx.fuse(shared=("points",))
def normal(points, neighbours):
    near = points[neighbours]
    centred = near - near.mean(axis=0)
    return soldx.linalg.eigh(centred.T @ centred).eigenvectors[:, 0]


def make_inputs(rng, batch, count=32):
    """A wavy sheet, scanned line by line. Neighbours come from the surrounding 7 x 7 points."""
    side = int(np.ceil(batch**0.5))
    rows, cols = np.divmod(np.arange(side * side), side)
    height = 3 * np.sin(rows / 9) * np.cos(cols / 7) + 0.02 * rng.standard_normal(side * side)
    points = np.stack([rows, cols, height], axis=1).astype(np.float32)
    row, col = (
        np.clip(own[:batch, None], 3, side - 4) + rng.integers(-3, 4, (batch, count))
        for own in (rows, cols)
    )
    return points, (row * side + col).astype(np.int32)


if __name__ == "__main__":
    points, neighbours = make_inputs(np.random.default_rng(0), batch=2500)
    normals = normal(points, neighbours)

    centred = points[neighbours] - points[neighbours].mean(axis=1, keepdims=True)
    expected = np.linalg.eigh(centred.mT @ centred).eigenvectors[..., 0]
    sine = np.linalg.norm(np.cross(normals, expected), axis=1).max()
    print(f"{len(normals)} normals lie within {sine:.1e} radians of NumPy's")
    assert sine < 1e-4
    assert np.allclose(np.linalg.norm(normals, axis=1), 1)
