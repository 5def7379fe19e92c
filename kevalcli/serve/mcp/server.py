"""The tools on the MCP SDK, over standard input and output."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Annotated

import anyio.to_thread
from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic import Field

from kevalcli.core.errors import KevalError
from kevalcli.core.version import __version__
from kevalcli.serve.mcp import replies
from kevalcli.serve.mcp.replies import Reply
from kevalcli.serve.mcp.tools import Tools

_INSTRUCTIONS = (
    "Write a faster version of one PyTorch module. Read get_problem and get_gpu_specs, iterate with compile_kernel, "
    "run_correctness and profile_kernel, and finish with submit_kernel."
)
_KernelCode = Annotated[str, Field(description="The whole text of a Python file that defines the class ModelNew.")]


def serve(tools: Tools) -> None:
    """Returns when the client hangs up."""
    server = MCPServer("keval", instructions=_INSTRUCTIONS, version=__version__, log_level="WARNING")
    for tool in (
        *(tools.get_problem, tools.get_gpu_specs, tools.static_check, tools.compile_kernel, tools.run_correctness),
        *(tools.profile_kernel, tools.disassemble_kernel, tools.submit_kernel),
    ):
        hints = ToolAnnotations(read_only_hint=tool != tools.submit_kernel, destructive_hint=False)
        server.add_tool(_handler(tool), tool.__name__, description=inspect.getdoc(tool), annotations=hints)
    try:
        server.run("stdio")
    except* BrokenPipeError:
        pass  # it hung up with a reply still due


def _handler(tool: Callable[..., Reply]) -> Callable[..., Awaitable[CallToolResult]]:
    async def with_code(kernel_code: _KernelCode) -> CallToolResult:
        return await _call(tool, kernel_code)

    async def without_code() -> CallToolResult:
        return await _call(tool)

    handler = with_code if inspect.signature(tool).parameters else without_code
    handler.__name__ = tool.__name__  # the SDK names the arguments after it, also in its error messages
    return handler


async def _call(tool: Callable[..., Reply], *arguments: str) -> CallToolResult:
    try:
        reply = await anyio.to_thread.run_sync(tool, *arguments, abandon_on_cancel=True)
    except (KevalError, OSError) as error:
        reply = replies.failed(tool.__name__, str(error), machine_fault=True)
    return CallToolResult(
        content=[TextContent(type="text", text=reply.text)],
        # Some clients show the model only this part, so it holds the text as well.
        structured_content={"passed": reply.passed, "message": reply.text, **reply.data},
        is_error=reply.machine_fault,
    )
