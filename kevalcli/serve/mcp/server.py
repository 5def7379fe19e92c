"""The tools on the MCP SDK, over standard input and output."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

import anyio.to_thread
from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic import Field

from kevalcli.core.errors import KevalError, UsageError
from kevalcli.core.version import __version__
from kevalcli.serve.mcp import replies
from kevalcli.serve.mcp.replies import ToolReply
from kevalcli.serve.mcp.tools import Tools

_INSTRUCTIONS = (
    "Write a faster version of a PyTorch reference. Read get_problem and get_gpu_specs, iterate with compile_kernel, "
    "run_correctness and profile_kernel, and finish with submit_kernel."
)
_KernelCode = Annotated[str, Field(description="The whole text of a Python file that defines ModelNew or kernel.")]
_Problem = Annotated[
    str, Field(description="The name of a problem, as list_problems gives it.", coerce_numbers_to_str=True)
]


def serve(tools: Tools, only: str | None) -> None:
    """Returns when the client hangs up. With `only`, the name of the one problem, no tool asks for a problem."""
    instructions = _INSTRUCTIONS if only else f"Choose a problem with list_problems. {_INSTRUCTIONS}"
    server = MCPServer("keval", instructions=instructions, version=__version__, log_level="WARNING")
    for tool in (
        *(() if only else (tools.list_problems,)),
        *(tools.get_problem, tools.get_gpu_specs, tools.static_check, tools.compile_kernel, tools.run_correctness),
        *(tools.profile_kernel, tools.disassemble_kernel, tools.submit_kernel),
    ):
        hints = ToolAnnotations(read_only_hint=tool != tools.submit_kernel, destructive_hint=False)
        server.add_tool(_handler(tool, only), tool.__name__, description=inspect.getdoc(tool), annotations=hints)
    try:
        server.run("stdio")
    except Exception as error:
        if not _is_hang_up(error):
            raise


def _is_hang_up(error: BaseException) -> bool:
    """Whether the client left with a reply still due. The SDK raises groups of exceptions."""
    inner = getattr(error, "exceptions", ())
    return all(map(_is_hang_up, inner)) if inner else isinstance(error, BrokenPipeError)


def _handler(tool: Callable[..., ToolReply], only: str | None) -> Callable[..., Awaitable[CallToolResult]]:
    """The SDK reads a tool's arguments from its handler's signature, and names them after the handler."""
    names = list(inspect.signature(tool).parameters)
    fixed = {"problem": only} if only and "problem" in names else {}
    types = {name: {"problem": _Problem, "kernel_code": _KernelCode}[name] for name in names if name not in fixed}

    async def handler(**arguments: str) -> CallToolResult:
        return await _call(tool, arguments | fixed)

    parameters = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=types[name]) for name in types]
    handler.__signature__ = inspect.Signature(parameters, return_annotation=CallToolResult)  # type: ignore[attr-defined]
    handler.__name__, handler.__annotations__ = tool.__name__, {**types, "return": CallToolResult}
    return handler


async def _call(tool: Callable[..., ToolReply], arguments: dict[str, Any]) -> CallToolResult:
    try:
        reply = await anyio.to_thread.run_sync(functools.partial(tool, **arguments), abandon_on_cancel=True)
    except UsageError as error:
        reply = replies.failed(tool.__name__, str(error))
    except (KevalError, OSError) as error:
        reply = replies.failed(tool.__name__, str(error), machine_fault=True)
    return CallToolResult(
        content=[TextContent(type="text", text=reply.text)],
        # Some clients show the model only this part, so it holds the text as well.
        structured_content={"passed": reply.passed, "message": reply.text, **reply.data},
        is_error=reply.machine_fault,
    )
