import subprocess
import sys

import pytest

from kevalcli.device import lending

LEND = """
import torch
from kevalcli.device import lending
torch.cuda.init()
lending.make_lendable()
x = torch.ones(1 << 20, device="cuda")
print(sum(lending.Lender([(x.data_ptr(), x.nbytes)]).sizes) >= x.nbytes)
"""


def test_the_installed_torch_has_a_way_to_make_memory_lendable():
    assert any(hasattr(module, name) for module, name in lending._ALLOCATOR_SETTERS)


@pytest.mark.gpu
def test_a_tensor_can_be_lent_and_no_warning_reaches_the_log():
    done = subprocess.run([sys.executable, "-W", "error::FutureWarning", "-c", LEND], capture_output=True, text=True)
    assert done.stdout == "True\n", done.stderr
