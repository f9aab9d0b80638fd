from ..support.tuning import install_gpu, results  # noqa: F401
