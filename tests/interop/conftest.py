import pytest

from ..support.running import ON_GPU


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Where PyTorch's tensors lie."""
    if request.param == "cuda" and ON_GPU:
        torch = pytest.importorskip("torch")
        if not torch.cuda.is_available():
            pytest.skip("needs a build of PyTorch for CUDA")
    return request.param
