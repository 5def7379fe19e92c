"""Skip ahead in torch's CPU generator, the Mersenne Twister MT19937, without drawing what lies between.

Its words follow a linear recurrence over GF(2). So the word n places on is the XOR of those of the next 19,937 whose
terms appear in t**n modulo the recurrence's polynomial. A polynomial here is an int, with bit i for t**i.

torch offers no such skip, so this reads the private layout of its generator's state. `filling.py`, its one user, gives
the gain, checks each skip against the state that torch itself reaches, and lets torch draw alone where they differ.
"""

import functools

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

BLOCK = 624
"""The words in its state, which it renews all at once."""
STATE_BYTES = 5056

_DEGREE = 19937
_MIDDLE, _LOW_BITS, _TWIST = 397, 31, 0x9908B0DF
_WORDS = slice(3, 3 + BLOCK)
"""Where they lie in `Generator.get_state()`, read as 64-bit integers."""
_ROWS_IN_CACHE = 128


def skipped(state: torch.Tensor, blocks: int) -> torch.Tensor:
    """The state after `blocks * BLOCK` draws of 32 bits. It needs one of `STATE_BYTES`."""
    windows = sliding_window_view(_next_words(state), BLOCK)
    terms = _power(BLOCK * (blocks - 1))
    words = np.zeros(BLOCK, np.uint32)
    for start in range(0, len(terms), _ROWS_IN_CACHE):
        words ^= np.bitwise_xor.reduce(windows[terms[start : start + _ROWS_IN_CACHE]])
    later = _after_a_block(state)  # a newly seeded generator marks its place otherwise than one that has drawn
    _words(later)[:] = words
    return later


def _words(state: torch.Tensor) -> NDArray[np.uint64]:
    return state.numpy().view(np.uint64)[_WORDS]


def _after_a_block(state: torch.Tensor) -> torch.Tensor:
    generator = torch.Generator().set_state(state)
    torch.rand(BLOCK, generator=generator, dtype=torch.float32, device="cpu")
    return generator.get_state()


def _next_words(state: torch.Tensor) -> NDArray[np.uint32]:
    blocks = []
    for _ in range(_DEGREE // BLOCK + 2):
        state = _after_a_block(state)
        blocks.append(_words(state))
    return np.concatenate(blocks).astype(np.uint32)


@functools.lru_cache(64)
def _power(exponent: int) -> NDArray[np.intp]:
    """The terms of t**exponent modulo the recurrence's polynomial."""
    modulus, power = _terms(_polynomial()), 1
    step = modulus[-1] - modulus[-2]  # this many leading bits can be cancelled at once
    for bit in f"{exponent:b}":
        power = int(f"{power:b}", 4) << int(bit)  # squaring spreads the bits
        while (excess := power.bit_length() - _DEGREE) > 0:
            shift = max(0, excess - step)
            power ^= _times(power >> (_DEGREE + shift), modulus) << shift
    return np.array(_terms(power))


def _polynomial() -> int:
    """Horner's rule over the twist's bits: each factor is one step of the recurrence on one bit of a word."""
    polynomial = 1
    for bit in range(32):
        lag = bit < _LOW_BITS  # the twist takes the low bits from the following word
        polynomial = _times(polynomial, [BLOCK - lag, _MIDDLE - lag]) ^ (_TWIST >> bit & 1)
    return polynomial


def _times(polynomial: int, terms: list[int]) -> int:
    product = 0
    for term in terms:
        product ^= polynomial << term
    return product


def _terms(polynomial: int) -> list[int]:
    return [place for place, bit in enumerate(reversed(f"{polynomial:b}")) if bit == "1"]
