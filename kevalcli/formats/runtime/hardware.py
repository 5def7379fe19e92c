"""References that need another GPU than the one at hand."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch

from kevalcli.formats.runtime import Unsupported

_FP4_FROM = (10, 0)


@contextmanager
def naming_the_gpu(files: Mapping[str, str]) -> Iterator[None]:
    """cuBLAS refuses an fp4 product on an older card with a status that gives no cause."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        uses_fp4 = any("float4" in text and "_scaled_mm" in text for text in files.values())
        if not uses_fp4 or isinstance(error, torch.OutOfMemoryError):
            raise
        if torch.cuda.is_initialized() and torch.cuda.get_device_capability() >= _FP4_FROM:
            raise
        raise Unsupported(f"it multiplies in fp4, which takes a Blackwell GPU. Here: {str(error)[:80]}") from None
