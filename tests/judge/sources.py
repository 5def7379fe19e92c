"""Short problems and submissions, written as the expression that `forward` returns."""

HEAD = "import torch\nfrom torch import nn\nimport torch.nn.functional as F\n"


def _model(name, forward, init, arguments):
    *steps, result = forward.split("; ")
    lines = [f"class {name}(nn.Module):", "    def __init__(self):", "        super().__init__()"]
    lines += [f"        {step}" for step in init.split("; ") if step]
    lines += [
        f"    def forward(self, {arguments}):",
        *(f"        {step}" for step in steps),
        f"        return {result}",
    ]
    return "\n".join(lines) + "\n"


def problem(forward, inputs="torch.rand(rows, cols)", init="", arguments="x", sizes="rows, cols = 32, 64"):
    functions = f"def get_inputs():\n    return [{inputs}]\ndef get_init_inputs():\n    return []\n"
    return f"{HEAD}{sizes}\n{_model('Model', forward, init, arguments)}{functions}"


def submission(forward, init="", arguments="x"):
    return HEAD + _model("ModelNew", forward, init, arguments)


def function_problem(body, inputs="torch.rand(32, 64)", arguments="x", axes="", top=""):
    return f"{HEAD}{top}\n{_function('reference', body, arguments)}def get_inputs({axes}):\n    return [{inputs}]\n"


def kernel(body, arguments="x", top=""):
    return f"{HEAD}{top}\n{_function('kernel', body, arguments)}"


def _function(name, body, arguments):
    *steps, result = body.split("; ")
    return "\n    ".join([f"def {name}({arguments}):", *steps, f"return {result}"]) + "\n"
