import pytest

TASK = """
    import torch

    class AutogradFunction(torch.autograd.Function):
        backward_fn = None

        @staticmethod
        def forward(ctx, x, gain):
            ctx.save_for_backward(x, gain)
            return x * gain

        @staticmethod
        def backward(ctx, grad):
            return AutogradFunction.backward_fn(grad, *ctx.saved_tensors)

    def forward_fn(x, gain):
        return x * gain

    class Model(torch.nn.Module):
        def __init__(self, width, spread=1.0):
            super(Model, self).__init__()
            self.gain = torch.nn.Parameter(torch.randn(width) * spread)

        def forward(self, x, fn=forward_fn):
            return fn(x, self.gain)

    def get_inputs(batch, width):
        return [torch.randn(batch, width, requires_grad=True)]
"""
CONFIG = {
    "single_input_configs": [{"batch": 2}],
    "single_init_configs": [{}],
    "single_shared_configs": [{"width": 8}],
    "multi_input_configs": [{"batch": 2}, {"batch": 3}],
    "multi_init_configs": [{"spread": 2.0}],
    "multi_shared_configs": [{"width": 5}],
}
KERNEL = """
    #include <torch/extension.h>
    torch::Tensor scale(torch::Tensor x, torch::Tensor gain) { return x * gain; }
    PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("forward", &scale); }
"""


@pytest.fixture
def task(checkout):
    for direction in ("forward", "backward"):
        checkout.write(f"tasks/scale/config_{direction}.json", CONFIG)
        path = checkout.write(f"tasks/scale/func_{direction}.py", TASK)
    return path.parent


def test_a_kernel_pairs_by_its_task_and_its_direction(checkout, task):
    backward = KERNEL.replace("forward", "backward")
    checkout.write("tasks/scale/forward.cu", KERNEL)
    checkout.write("best/scale/backward/kernel.cu", backward)
    checkout.write("best/scale/ada.cu", backward)
    found = checkout.find(".", problems="tasks").submissions + checkout.find("tasks", problems="tasks").submissions
    assert [(s.problem.name, s.rejected) for s in found] == [("scale_backward", "")] * 2 + [("scale", "")]


def test_a_kernel_is_called_by_the_tasks_model_at_every_setting(checkout, task, evaluate):
    result = evaluate(checkout.write("a.cpp", KERNEL), task / "func_forward.py", no_timing=True)
    names = ["batch=2,width=8", "batch=2,width=5,spread=2.0", "batch=3,width=5,spread=2.0"]
    assert (result.status, result.reason, [one.workload for one in result.workloads]) == ("ok", "", names)


def test_a_backward_kernel_is_judged_by_its_gradients(task, evaluate):
    source = "def backward(grad, x, gain):\n    return grad * gain, (grad * x).{}(0)"
    right, wrong = (evaluate(source.format(how), task / "func_backward.py", no_timing=True) for how in ("sum", "mean"))
    assert (right.status, right.reason) == ("ok", "")
    assert wrong.status == "incorrect" and "parameter gain" in wrong.reason


@pytest.mark.parametrize(("shape", "status"), [("1", "ok"), ("", "ok"), ("2", "incorrect")])
def test_a_loss_may_have_any_shape_of_one_element(checkout, task, evaluate, shape, status):
    path = checkout.write(
        task / "func_forward.py",
        TASK.replace(
            "def forward_fn(x, gain):\n        return x * gain",
            "def forward_fn(x, gain):\n        return (x * gain).sum()",
        ),
    )
    result = evaluate(f"def forward(x, gain):\n    return (x * gain).sum().expand([{shape}])", path, no_timing=True)
    assert result.status == status


def test_an_extension_without_the_function_is_invalid(checkout, task, evaluate):
    path = checkout.write("a.cpp", KERNEL.replace('"forward"', '"other"'))
    result = evaluate(path, task / "func_forward.py", no_timing=True)
    assert (result.status, result.reason) == ("invalid", "the file exports no function named forward")
