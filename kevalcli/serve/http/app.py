"""The routes. Each docstring is what the OpenAPI page shows."""

import asyncio
import logging
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import msgspec
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from kevalcli.core.errors import KevalError
from kevalcli.core.version import __version__
from kevalcli.engine.engine import QueueFull
from kevalcli.report.text import one_line
from kevalcli.serve.http import schemas
from kevalcli.serve.http.guard import RequestGuard
from kevalcli.serve.http.jobs import Job, Jobs
from kevalcli.serve.http.service import Service, Stopping
from kevalcli.serve.problems import UnknownProblem

_log = logging.getLogger("kevalcli")


def create_app(service: Service, jobs: Jobs, token: str, max_body_bytes: int) -> FastAPI:
    app = FastAPI(title="keval", version=__version__, summary="Rewards for GPU kernels.", redoc_url=None)
    app.add_middleware(RequestGuard, token=token, max_body_bytes=max_body_bytes, metrics=service.metrics)
    # The guard checks the token. This gives the OpenAPI page a place to type it.
    app.include_router(_work(service, jobs), dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [])

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:10])
        unparsed = isinstance(error.body, bytes)  # as `curl -d` sends it
        detail = "send JSON, with the header `Content-Type: application/json`" if unparsed else "; ".join(faults)
        return JSONResponse({"detail": one_line(detail)}, HTTPStatus.UNPROCESSABLE_ENTITY)

    @app.get("/health", response_model=schemas.Health)
    async def health(response: Response) -> dict[str, Any]:
        """Whether each device works. The code is 503 where the service takes no work."""
        devices = dict(service.engine.devices)
        states = set(devices.values())
        status = "degraded" if "lost" in states else "ok" if "ready" in states else "starting"
        if service.stopping or states == {"lost"}:
            status, response.status_code = "down" if states == {"lost"} else "stopping", HTTPStatus.SERVICE_UNAVAILABLE
        return {"status": status, "devices": devices, "pending": service.engine.pending}

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Counters in Prometheus's text format."""
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


def _work(service: Service, jobs: Jobs) -> APIRouter:
    full = {"description": "The queue is full. Send it again after the seconds in Retry-After."}
    router = APIRouter(prefix="/v1", responses={429: full})

    def found(job_id: str) -> Job:
        if (job := jobs.get(job_id)) is None:
            raise HTTPException(HTTPStatus.NOT_FOUND, "there is no such job, or it ended too long ago")
        return job

    @router.get("/problems")
    async def list_problems() -> schemas.ProblemList:
        """The names of the problems that the operator serves."""
        return schemas.ProblemList(problems=[problem.name for problem in service.problems.all])

    @router.post("/evaluate", response_model=schemas.AnswerBody)
    async def evaluate(body: schemas.One, request: Request) -> Response:
        """Wait for one answer. Hanging up cancels it, and a deadline that passes is a 504."""
        job = await _awaited(await _start(service, jobs, [body], body.deadline_s), request)
        (answer,) = filter(None, job.answers)
        if answer.error:
            code = HTTPStatus.GATEWAY_TIMEOUT if job.state == "expired" else HTTPStatus.SERVICE_UNAVAILABLE
            raise HTTPException(code, answer.error)
        return Response(bytes(answer.json), media_type="application/json")

    @router.post("/batch", response_model=schemas.JobView)
    async def evaluate_batch(body: schemas.Batch, request: Request) -> Response:
        """Wait for many answers. At the deadline, those that are finished come back."""
        return _view(await _awaited(await _start(service, jobs, body.items, body.deadline_s), request))

    @router.post("/jobs", response_model=schemas.JobView, status_code=HTTPStatus.ACCEPTED)
    async def start_job(body: schemas.Batch) -> Response:
        """Start a batch, and poll for its answers."""
        jobs.add(job := await _start(service, jobs, body.items, body.deadline_s))
        return _view(job, HTTPStatus.ACCEPTED)

    @router.get("/jobs/{job_id}", response_model=schemas.JobView)
    async def get_job(job_id: str) -> Response:
        """A job's state, and its answers so far."""
        return _view(found(job_id))

    @router.delete("/jobs/{job_id}", response_model=schemas.JobView)
    async def cancel_job(job_id: str) -> Response:
        """Cancel what is unfinished, also if it is running."""
        found(job_id).end("cancelled")
        return _view(found(job_id))

    return router


async def _start(service: Service, jobs: Jobs, items: Sequence[schemas.Item], deadline_s: float | None) -> Job:
    if len(items) > (limit := service.engine.max_pending or 0):
        raise HTTPException(413, f"a batch holds at most {limit} items (--queue)")
    try:
        jobs.check_room()
        evaluations = await asyncio.to_thread(service.accept, [(str(item.problem), item.kernel_code) for item in items])
    except UnknownProblem as error:
        raise HTTPException(HTTPStatus.NOT_FOUND, f"{error} GET /v1/problems lists the names.") from None
    except QueueFull as error:
        headers = {"Retry-After": str(service.retry_after_s)}
        raise HTTPException(HTTPStatus.TOO_MANY_REQUESTS, str(error), headers) from None
    except Stopping as error:
        raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from None
    except KevalError as error:  # its text may hold a path
        _log.warning("A request was refused: %s", error)
        raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "the service takes no work. Its log says why") from None
    return Job(service, evaluations, deadline_s)


async def _awaited(job: Job, request: Request) -> Job:
    async def cancel_on_disconnect() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        job.end("cancelled")

    watching = asyncio.create_task(cancel_on_disconnect())
    try:
        await job.ended.wait()
    finally:
        watching.cancel()
        job.end("cancelled")
    return job


def _view(job: Job, code: int = HTTPStatus.OK) -> Response:
    view = {"id": job.id, "state": job.state, "answers": [answer and answer.json for answer in job.answers]}
    return Response(msgspec.json.encode(view), code, media_type="application/json")
