import pytest
import torch
from helpers import write_whisper
from torch.nn import functional

from vinn_cli.backends.cpu.jit.matrices import rounded_up
from vinn_cli.backends.cpu.jit.programs import run
from vinn_cli.backends.cpu.kernels import attention, encoder
from vinn_cli.compose.overrides import resolve
from vinn_cli.features.whisper.checkpoint import checkpoint_of
from vinn_cli.features.whisper.encoder import Encoder


def near(found, exact, share=2e-3):
    return ((torch.as_tensor(found) - exact).norm(dim=1) <= share * exact.norm(dim=1)).all()


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    write_whisper(folder := tmp_path_factory.mktemp("wider"), d_model=64)
    return checkpoint_of(resolve({"features": "whisper", "features.model": str(folder)}).features)


@pytest.fixture
def built(checkpoint, monkeypatch):
    monkeypatch.setattr(encoder, "serves", lambda *_: True)  # where it is no faster too
    return lambda: Encoder(checkpoint, 3, torch.device("cpu"), compiled=True)


@pytest.mark.usefixtures("each_processor")
def test_it_gives_the_plain_frames_at_any_length(built):
    both = built()
    for steps in (1, 2, 11, 12, 13, 65, 400):
        log_mel = torch.randn(80, steps)
        assert near(both._compiled(log_mel), both.hidden_state(log_mel))


def test_it_steps_aside_for_an_edited_layer(built, monkeypatch):
    monkeypatch.setattr(Encoder, "_feed_forward", lambda _, name, signal: 0 * signal)
    assert built()._compiled is None


@pytest.mark.usefixtures("each_processor")
@pytest.mark.parametrize(("frames", "sharpness"), [(1, 1), (33, 0), (33, 1), (200, 4)])
def test_attention_keeps_within_its_buffers(guards, frames, sharpness):
    heads, rows, span = attention.Heads(2, 32), rounded_up(frames, 6), rounded_up(frames, 32)
    projected = torch.randn(rows, 3, 2, 32)
    projected[:, 0] *= sharpness
    exact = functional.scaled_dot_product_attention(*projected[:frames].permute(1, 2, 0, 3))
    room, found = torch.zeros(attention.room_needed(heads, span)), torch.zeros(rows, 64)
    for buffer in (projected, room, found):
        guards.surround(buffer)
    run(attention.attend(heads, frames, span, projected.numpy(), room.numpy(), found.numpy()))
    assert near(found[:frames], exact.transpose(0, 1).flatten(1))


def test_no_sum_overflows_an_outlier_does_no_harm_and_damage_shows():
    signal, weight = torch.ones(6, 4096), torch.randn(32, 4096)
    weight[0], weight[1] = 1, -1
    signal[1, 0], signal[2], signal[3] = 3000, 1e-9 * torch.randn(4096), 0
    signal[4, 0], signal[5, 5] = torch.nan, torch.inf
    found = torch.tensor(encoder._Product(weight, torch.zeros(32))(signal.numpy()))
    assert near(found[:4], signal[:4] @ weight.T, 0.02) and not found[4:].isfinite().any()
    assert found[0, :2].tolist() == pytest.approx([4096, -4096], rel=1e-4)
