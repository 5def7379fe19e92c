import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kevalcli.judge.compare.tensors import Tolerance, chunks, difference, scale_of

SPECIAL = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1e-30, 3e38]
seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


@st.composite
def tensor_pairs(draw):
    shape = draw(st.lists(st.integers(0, 5), max_size=4))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 2**31)))
    want = torch.randn(shape, generator=generator)
    got = want + torch.randn(shape, generator=generator) * draw(st.sampled_from([0, 1e-5, 1e-4, 1e-2]))
    for _ in range(draw(st.integers(0, 3)) if want.numel() else 0):
        index, value = draw(st.integers(0, want.numel() - 1)), draw(st.sampled_from(SPECIAL))
        for tensor in draw(st.sampled_from([(got,), (want,), (got, want)])):
            tensor.view(-1)[index] = value
    if len(shape) > 1 and draw(st.booleans()):
        got = got.mT.contiguous().mT
    return got, want


@seeded
@given(tensor_pairs(), st.integers(1, 50), st.sampled_from([0, 1e-4, 1e-2]), st.sampled_from([0, 1e-4]))
def test_counts_what_isclose_counts_whatever_the_chunk(pair, chunk, atol, rtol):
    got, want = pair
    found = difference(got, want, Tolerance(atol, rtol), chunk)
    assert found.size == got.numel()
    assert found.wrong == int((~torch.isclose(got, want, rtol, atol, equal_nan=True)).sum())
    assert (found.worst > 1) == bool(found.wrong)


@seeded
@given(tensor_pairs(), st.integers(1, 50))
def test_chunks_hold_each_element_once_in_order(pair, size):
    got = pair[0].nan_to_num()
    pieces = [piece for (piece,) in chunks([got], size)]
    assert max(piece.numel() for piece in pieces) <= size
    assert torch.equal(torch.cat(pieces), got.reshape(-1))


def test_error_figures():
    found = difference(torch.tensor([1.5, 4.0, 0.25]), torch.tensor([1.0, 5.0, 0.0]), Tolerance(0.3, 0), chunk=2)
    assert (found.wrong, found.max_abs, found.sum_abs, found.max_rel) == (2, 1.0, 1.75, 0.5)


def test_the_sum_of_huge_errors_does_not_overflow():
    found = difference(torch.full((8,), 2.0**127), torch.zeros(8), Tolerance(0, 0), 8)
    assert found.sum_abs / found.size == found.max_abs == 2.0**127


def test_large_integers_differ_though_their_doubles_are_equal():
    assert difference(torch.tensor([2**60]), torch.tensor([2**60 + 1]), Tolerance(1e9, 1), 8).wrong == 1


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.bfloat16, torch.float64, torch.complex64])
def test_one_changed_element_is_found_in_any_dtype(dtype):
    want = torch.ones(3, 4, dtype=dtype)
    got = want.clone()
    got[2, 3] = 0
    assert difference(got, want, Tolerance(1e-2, 1e-2), 5).wrong == 1


def test_an_exact_reference_overflows_where_the_outputs_dtype_must():
    got, exact = torch.tensor([math.inf], dtype=torch.float16), torch.tensor([1e6], dtype=torch.float64)
    assert not difference(got, exact, Tolerance(0, 0), 8).wrong


def test_scale_leaves_out_what_is_not_finite():
    assert scale_of(torch.tensor([3.0, -3.0, math.nan, -math.inf]), 3) == (pytest.approx(3.0), 2)
