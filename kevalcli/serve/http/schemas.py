"""The bodies of requests and responses, from which the OpenAPI page is made."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, StrictInt, model_validator

from kevalcli.core.status import Status
from kevalcli.engine.engine import DeviceState
from kevalcli.serve.http.jobs import State


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a client must not believe that it has changed a setting


class Item(_Request):
    problem: str | StrictInt = Field(description="A name from /v1/problems, a number, or either with a level: `L1/19`.")
    kernel_code: str = Field(description="A Python file's text, or a chat reply that holds one.")


class _Deadline(_Request):
    deadline_s: float | None = Field(None, gt=0, le=1e6, description="Seconds after which unfinished work is dropped.")


class One(Item, _Deadline):
    pass


class Batch(_Deadline):
    items: list[Item] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _no_bare_list(cls, body: object) -> object:
        if isinstance(body, list):
            raise ValueError('send the list as {"items": [...]}')
        return body


class AnswerBody(BaseModel):
    """It also has every other column of a run's results."""

    model_config = ConfigDict(extra="allow")

    status: Status
    correct: bool
    reason: str
    speedup: float | None
    reward: float | None = Field(description="Null where the machine or the problem is at fault.")
    feedback: str = Field(description="The verdict as text for the model's next turn.")


class Unanswered(BaseModel):
    error: str
    reward: None


class JobView(BaseModel):
    id: str
    state: State
    answers: list[AnswerBody | Unanswered | None] = Field(description="In the order of the items; null while one runs.")


class ProblemList(BaseModel):
    problems: list[str]


class Health(BaseModel):
    status: Literal["ok", "starting", "degraded", "stopping", "down"]
    devices: dict[str, DeviceState]
    pending: int
