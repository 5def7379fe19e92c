"""Weights drawn in parallel are torch's own, bit for bit, and the generator goes on as it would have."""

import pytest
import torch

from kevalcli.program import filling, twister


@pytest.mark.parametrize("blocks", [1, 2, 33, 1000])
@pytest.mark.parametrize("drawn", [0, 1, 623, 624, 625])
def test_skipping_ends_where_drawing_does(drawn, blocks):
    generator = torch.Generator().manual_seed(7)
    torch.rand(drawn, generator=generator)
    skipped = twister.skipped(generator.get_state(), blocks)
    torch.rand(blocks * twister.BLOCK, generator=generator)
    assert torch.equal(skipped, generator.get_state())


@pytest.fixture
def skips(monkeypatch):
    calls, skipped = [], twister.skipped
    monkeypatch.setattr(filling, "_threads", lambda: 3)
    monkeypatch.setattr(twister, "skipped", lambda *arguments: calls.append(arguments) or skipped(*arguments))
    return calls


def wide():
    return torch.nn.Linear(filling.LEAST // 1000 + 7, 1000).weight


def assert_as_torch_draws(draw):
    def drawn():
        torch.manual_seed(3)
        return torch.randn(3), draw(), torch.randn(3), torch.rand(700)

    with filling.filling_in_parallel():
        ours = drawn()
    assert not {"uniform_", "normal_"} & vars(torch.Tensor).keys()
    assert all(map(torch.equal, ours, drawn()))


def test_a_wide_layer_is_drawn_in_parts(skips):
    assert_as_torch_draws(wide)
    assert len(skips) == 4


def test_a_layer_with_more_parts_than_threads_gets_longer_ones(skips, monkeypatch):
    monkeypatch.setattr(filling, "_MOST_THREADS", 3)
    assert_as_torch_draws(wide)
    assert len(skips) == 2


@pytest.mark.parametrize("more", [0, 1, 15, 16, 17, 1001])
def test_normal_weights_are_drawn_in_parts_whatever_is_left_for_the_last(more, skips):
    assert_as_torch_draws(lambda: torch.nn.Embedding(1, filling.LEAST + more).weight)
    assert len(skips) == 3 + (more >= 16)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: torch.empty(filling.LEAST, dtype=torch.float64).uniform_(),
        lambda: torch.empty(filling.LEAST // 4, 4).T.uniform_(),
        lambda: torch.empty(filling.LEAST).uniform_(generator=torch.Generator().manual_seed(1)),
    ],
    ids=["double", "transposed", "own_generator"],
)
def test_other_tensors_are_left_to_torch(draw, skips):
    assert_as_torch_draws(draw)
    assert not skips


@pytest.mark.filterwarnings("ignore")
def test_a_trace_made_in_a_constructor_holds_the_draw(skips):
    zeros = torch.zeros(filling.LEAST)
    with filling.filling_in_parallel():
        traced = torch.jit.trace(lambda x: x + torch.empty_like(x).uniform_(), zeros, check_trace=False)
    assert traced(zeros).mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("wrong", [torch.clone, torch.zeros_like], ids=["another_state", "no_state"])
def test_parts_that_do_not_join_are_drawn_again(wrong, skips, monkeypatch):
    monkeypatch.setattr(twister, "skipped", lambda state, blocks: wrong(state))
    assert_as_torch_draws(wide)


def test_bad_bounds_raise_as_in_torch(skips):
    with filling.filling_in_parallel(), pytest.raises(RuntimeError, match="from"):
        torch.empty(filling.LEAST).uniform_(2, 1)
