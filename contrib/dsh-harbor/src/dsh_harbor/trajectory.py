"""Converts dsh's session logs to Harbor's Agent Trajectory Interchange Format (ATIF)."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from harbor.models.trajectories import (
    Agent,
    FinalMetrics,
    Metrics,
    Observation,
    ObservationResult,
    Step,
    SubagentTrajectoryRef,
    ToolCall,
    Trajectory,
)

Json = dict[str, Any]
Log = list[Json]
"""A session's header, followed by its events."""


def read_trajectory(sessions: Path, version: str) -> Trajectory | None:
    """Convert the latest run in a folder of sessions, with its subagents. None if there is none."""
    logs = [log for path in sessions.glob("*/*/session.jsonl") if (log := list(_records(path)))]
    logs.sort(key=lambda log: log[0]["createdAt"])
    roots = [log for log in logs if log[0].get("origin") != "subagent"]
    return _Converter(roots[-1], logs, version).trajectory() if roots else None


def _records(path: Path) -> Iterator[Json]:
    with path.open("rb") as file:
        for line in file:
            with contextlib.suppress(ValueError):  # a timeout may cut the last line off
                yield json.loads(line)


class _Converter:
    def __init__(self, log: Log, all_logs: Sequence[Log], version: str) -> None:
        self._log, self._all_logs, self._version = log, all_logs, version
        self._steps: list[Step] = []
        self._callers: dict[str, Step] = {}
        self._model: str | None = None

    def trajectory(self) -> Trajectory | None:
        header, *events = self._log
        # A fork starts with events of its parent, which are counted there.
        for event in events:
            if event["seq"] >= header.get("seedLength", 0):
                self._read(event)
        if not self._steps:
            return None
        logs = [log for log in self._all_logs if log[0].get("parentSession") == header["id"]]
        converted = (_Converter(log, self._all_logs, self._version).trajectory() for log in logs)
        children = [child for child in converted if child]
        for log in logs:
            if any(child.trajectory_id == log[0]["id"] for child in children):
                self._link(log[0])
        return Trajectory(
            session_id=header["id"],
            trajectory_id=header["id"],
            agent=Agent(name="dsh", version=self._version, model_name=self._model),
            steps=self._steps,
            final_metrics=self._totals(children),
            subagent_trajectories=children or None,
        )

    def _read(self, event: Json) -> None:
        data = event["data"]
        match event["type"]:
            case "request/header" if data.get("sections"):
                self._add(event, "system", "\n\n".join(s["text"] for s in data["sections"]))
            case "user/message":
                is_task = data["message"].get("source") in ("user", "parent")
                self._add(event, "user" if is_task else "system", _text(data["message"], "text"))
            case "assistant/message" if not data.get("replaces"):
                self._add_reply(event)
            case "request/side-reply":
                self._add_reply(event).extra = {"purpose": data["purpose"]}
            case "llm/estimated":
                step = self._add(event, "agent", "", model_name=data["model"])
                step.metrics, step.extra = _metrics(data), {"purpose": "estimated usage"}
            case "tool/result":
                for block in data["message"]["content"]:
                    if caller := self._callers.get(block.get("callId")):
                        result = {"source_call_id": block["callId"], "content": block["text"]}
                        _observe(caller, ObservationResult(**result))

    def _add_reply(self, event: Json) -> Step:
        message = event["data"]["message"]
        calls = [
            ToolCall(tool_call_id=b["id"], function_name=b["name"], arguments=_arguments(b))
            for b in message["content"]
            if b["type"] == "tool-call"
        ]
        self._model = self._model or message["source"]
        step = self._add(
            event,
            "agent",
            _text(message, "text"),
            model_name=message["source"],
            reasoning_content=_text(message, "reasoning") or None,
            tool_calls=calls or None,
            metrics=_metrics(event["data"]),
        )
        self._callers |= {call.tool_call_id: step for call in calls}
        return step

    def _add(
        self, event: Json, source: Literal["system", "user", "agent"], text: str, **fields: Any
    ) -> Step:
        number, time = len(self._steps) + 1, _timestamp(event["time"])
        step = Step(step_id=number, timestamp=time, source=source, message=text, **fields)
        self._steps.append(step)
        return step

    def _link(self, child: Json) -> None:
        """Refer to a subagent from the step that was under way when it started."""
        started = _timestamp(child["createdAt"])
        earlier = [step for step in self._steps if (step.timestamp or "") <= started]
        reference = SubagentTrajectoryRef(trajectory_id=child["id"], session_id=child["id"])
        _observe(
            (earlier or self._steps)[-1], ObservationResult(subagent_trajectory_ref=[reference])
        )

    def _totals(self, children: Sequence[Trajectory]) -> FinalMetrics:
        own = [step.metrics for step in self._steps if step.metrics]
        others = [child.final_metrics for child in children if child.final_metrics]

        def amounts(name: str) -> list[Any]:
            return [getattr(m, name) for m in own] + [getattr(m, f"total_{name}") for m in others]

        costs = amounts("cost_usd")
        return FinalMetrics(
            total_prompt_tokens=sum(amounts("prompt_tokens")),
            total_completion_tokens=sum(amounts("completion_tokens")),
            total_cached_tokens=sum(amounts("cached_tokens")),
            total_cost_usd=None if None in costs else sum(costs),  # unknown is not free
            total_steps=len(self._steps),
        )


def _observe(step: Step, result: ObservationResult) -> None:
    step.observation = step.observation or Observation(results=[])
    step.observation.results.append(result)


def _text(message: Json, kind: str) -> str:
    return "".join(block["text"] for block in message["content"] if block["type"] == kind)


def _arguments(call: Json) -> Json:
    """Return a call's arguments. What a model wrote that is no JSON object is kept as `raw`."""
    with contextlib.suppress(ValueError):
        if isinstance(arguments := json.loads(call["arguments"] or "{}"), dict):
            return arguments
    return {"raw": call["arguments"]}


def _metrics(data: Json) -> Metrics | None:
    if not (usage := data.get("usage")):
        return None
    return Metrics(
        prompt_tokens=usage["inputTokens"],
        completion_tokens=usage["outputTokens"],
        cached_tokens=usage.get("cachedTokens", 0),
        cost_usd=data.get("cost"),
    )


def _timestamp(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds")
