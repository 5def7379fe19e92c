"""The builds that a runner has asked for, and what a row says of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from kevalcli.build.outcome import BuildOutcome
from kevalcli.build.request import BuildRequest


@dataclass(frozen=True)
class Build:
    request: BuildRequest
    outcome: BuildOutcome


def build_seconds(builds: Sequence[Build]) -> float:
    return sum({build.outcome.key: build.outcome.seconds for build in builds}.values())


def routes(builds: Sequence[Build]) -> str:
    return "+".join(dict.fromkeys(build.outcome.route for build in builds if build.outcome.route))


def build_log(builds: Sequence[Build]) -> str:
    parts = []
    for outcome in {build.outcome.key: build.outcome for build in builds}.values():
        why = f" ({outcome.reason})" if outcome.reason else ""
        parts.append(f"[build: {outcome.status}, route {outcome.route or 'none'}{why}, {outcome.seconds:.1f} s]\n")
        parts.append(outcome.log[-30_000:])
    return "".join(parts)[-120_000:]
