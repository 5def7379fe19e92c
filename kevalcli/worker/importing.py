"""Import a submission from a real file in the scratch folder, which `triton.jit` and tracebacks need."""

import contextlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

from kevalcli.ipc.messages import Load
from kevalcli.program.models import PROBLEM_MODULE, load_problem

MODULE = "keval_submission"


class NoModel(Exception):
    pass


def import_model(load: Load) -> Any:
    """The class to construct: the submission's ModelNew, or with no source the problem's Model."""
    if load.source is None:
        return load_problem(load.problem, load.sizes).Model
    for name, text in load.files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
    path = Path(load.filename).resolve()
    path.write_text(load.source, encoding="utf-8")
    spec = importlib.util.spec_from_file_location(MODULE, path)
    assert spec is not None
    module = sys.modules[MODULE] = importlib.util.module_from_spec(spec)
    # The problem runs here too, so that what it sets in torch holds for both sides.
    with contextlib.suppress(Exception):  # its data files and the caller's environment are out of reach
        load_problem(load.problem, load.sizes)
    names = vars(sys.modules[PROBLEM_MODULE]) if PROBLEM_MODULE in sys.modules else {}
    vars(module).update({name: names[name] for name in load.borrowed if name in names and name != "ModelNew"})
    sys.argv = [load.filename]
    exec(compile(load.source, path, "exec", dont_inherit=True), vars(module))
    if not callable(model := vars(module).get("ModelNew")):
        raise NoModel("the file defines no ModelNew")
    return model
