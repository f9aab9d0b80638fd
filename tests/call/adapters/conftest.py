import pytest

from soldx._call.runner import Runner

from ...support.running import ON_GPU


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Where PyTorch's tensors lie."""
    if request.param == "cuda" and ON_GPU:
        torch = pytest.importorskip("torch")
        if not torch.cuda.is_available():
            pytest.skip("needs a build of PyTorch for CUDA")
    return request.param


@pytest.fixture
def launched_on(monkeypatch):
    """The addresses that launches are given."""
    seen, launch = set(), Runner.__call__

    def recording(runner, values, *others):
        seen.update(values)
        launch(runner, values, *others)

    monkeypatch.setattr(Runner, "__call__", recording)
    return seen
