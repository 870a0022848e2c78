"""What can be checked of the GPU path without a GPU."""

from functools import partial
from types import SimpleNamespace

import pytest

from crackqa import evaluate
from crackqa.models.pytorch import cuda

import kit


def test_tf32_is_off_for_a_batch_and_then_as_the_caller_had_it(torch, request):
    backends = torch.backends.cuda.matmul, torch.backends.cudnn.conv
    request.addfinalizer(partial(setattr, backends[0], "fp32_precision", "none"))
    backends[0].fp32_precision = "tf32"
    with cuda.without_tf32(SimpleNamespace(is_cuda=True)):
        assert [one.fp32_precision for one in backends] == ["ieee", "ieee"]
    assert [one.fp32_precision for one in backends] == ["tf32", "tf32"]


@pytest.mark.skipif(bool(cuda.gpu()), reason="needs a machine on which the move really fails")
@pytest.mark.filterwarnings("ignore")
def test_a_module_that_cannot_move_is_judged_on_the_cpu(torch, weak, tmp_path, monkeypatch):
    nn, moves = torch.nn, []
    module = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 5))
    module[2].load_state_dict(
        {"weight": torch.tensor(kit.WEIGHTS.T), "bias": torch.tensor(kit.BIAS)}
    )
    torch.save(module, tmp_path / "m.pt")
    monkeypatch.setattr(cuda, "gpu", lambda: moves.append("asked") or "A GPU")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    preprocess = {"size": 8, "scale": "0..1", "resize": "pillow-bilinear"}
    result = evaluate(tmp_path / "m.pt", weak, preprocess=preprocess, trust_model_code=True)
    assert (moves, result.record.model.info.device) == (["asked"], "CPU")
    assert kit.failed(result) == ["recall[block]"]
