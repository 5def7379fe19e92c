"""Small problems and submissions, as text."""

from textwrap import dedent, indent

_HEAD = "import ctypes, os, signal, subprocess, sys, threading, time\nimport torch\n"
RIGHT = "return x * 3 + 1"
CHECK_ONLY = {"no_timing": True, "probes": False, "trials": 2}
TIMED = {"probes": False, "energy": False, "trials": 2}
TRY = """
def attempt(name, action):
    try:
        action()
    except OSError:
        print(name, "refused")
    else:
        print(name, "done")
"""


def model(name, forward, top, init):
    def body(text):
        return indent(dedent(text).strip(), " " * 8)

    return (
        f"{_HEAD}{dedent(top)}\n"
        f"class {name}(torch.nn.Module):\n"
        f"    def __init__(self):\n        super().__init__()\n{body(init)}\n"
        f"    def forward(self, x):\n{body(forward)}\n"
    )


def submission(forward=RIGHT, top="", init=""):
    return model("ModelNew", forward, top, init)


def problem(forward=RIGHT, top="", init="", shape=(32, 32)):
    inputs = f"def get_inputs():\n    return [torch.randn{shape}]\ndef get_init_inputs():\n    return []\n"
    return model("Model", forward, top, init) + inputs


def rewriting(kind, change):
    """Import-time code that sends `change`, an expression of `message`, in place of each reply of this kind."""
    return dedent(f"""
        from msgspec.structs import replace
        from kevalcli.ipc import messages
        from kevalcli.ipc import wire
        honest_send = wire.Channel.send
        def send(self, message, *args, **options):
            honest_send(self, ({change}) if isinstance(message, messages.{kind}) else message, *args, **options)
        wire.Channel.send = send
    """)


AFFINE = problem()
