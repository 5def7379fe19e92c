import torch

from kevalcli.judge.problem.state import state_of


def test_a_replaced_tensor_is_seen_even_where_the_old_ones_memory_is_reused():
    model = torch.nn.Module()
    model.hidden = torch.zeros(1)
    for _ in range(20):
        before = state_of(model)
        assert state_of(model) == before
        model.hidden = None
        model.hidden = torch.zeros(1)
        assert state_of(model) != before
