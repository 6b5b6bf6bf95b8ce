"""The API's quiet windows and expected alerts."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Query, Response
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter, ValidationError

from flowshift.core.data.durations import Duration
from flowshift.core.data.periods import format_period, parse_period
from flowshift.core.rules import Quiet
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.common.shapes import PeriodValue, Shape
from flowshift.streamer.common.validation import mistakes
from flowshift.streamer.feedback.entries import Feedback
from flowshift.streamer.store.reading.queries import NotFoundError
from flowshift.streamer.web.backend import Backend
from flowshift.streamer.web.parameters import PROBLEMS, STREAM_PROBLEMS, ListPart, StreamName
from flowshift.streamer.web.shapes import Page, Problem
from flowshift.streamer.web.stream_view import viewing

_Globs = Annotated[
    list[Annotated[str, StringConstraints(min_length=1, max_length=1000)]], Field(max_length=1000)
]
_WRITE_PROBLEMS: dict[int | str, dict[str, Any]] = {
    **PROBLEMS,
    400: {"model": Problem, "description": "The body cannot be read"},
    403: {"model": Problem, "description": "Another site's page sent the request"},
    404: {"model": Problem, "description": "There is no such rule, stream or alert"},
    503: {"model": Problem, "description": "Kafka cannot be reached; see Retry-After"},
}


class Remark(BaseModel):
    model_config = ConfigDict(extra="forbid")

    note: str = Field("", max_length=1000, description="who and why, for the next person on call")


class QuietRequest(Remark):
    start: PeriodValue | None = Field(None, description="now, if it is left out")
    end: PeriodValue | None = None
    duration: str | None = Field(None, description="such as 2h, in place of `end`")
    streams: _Globs | None = Field(None, description="globs; all, if it is left out")
    nodes: _Globs | None = Field(None, description="globs; all, if it is left out")


class LiveRule(Shape):
    id: str
    kind: Literal["quiet", "expected"]
    summary: str
    note: str
    created_at: datetime
    streams: list[str] = Field(description="a window's globs, or the marked alert's stream")
    start: PeriodValue | None = None
    end: PeriodValue | None = None
    nodes: list[str] | None = None
    alert: str | None = Field(None, description="the id of the marked alert")
    settings: dict[str, list[dict[str, Any]]] = Field(description="the same, as in a TOML file")


def rule_routes(backend: Backend) -> APIRouter:
    router, book = APIRouter(tags=["rules"]), backend.rules

    @router.get("/rules", responses=_WRITE_PROBLEMS)
    def rules(
        part: ListPart,
        ended: Annotated[bool, Query(description="also list windows that are over")] = False,
        stream: Annotated[str | None, Query(description="only those that apply to it")] = None,
    ) -> Page[LiveRule]:
        """What people have told the daemon, newest first. Its settings' rules are not here."""
        now, entries = datetime.now(UTC), reversed(book().entries.values())
        listed = [entry for entry in entries if ended or not entry.has_ended(now)]
        listed = [entry for entry in listed if stream is None or entry.applies_to(stream)]
        items = [_shown(entry) for entry in listed[part]]
        return Page[LiveRule](items=items, total=len(listed), offset=part.start)

    @router.post("/rules/quiet", status_code=201, responses=_WRITE_PROBLEMS)
    def quiet(asked: QuietRequest) -> LiveRule:
        """Start a quiet window, on every instance."""
        if backend.model == "paper":
            raise UserError("The `paper` model knows no quiet windows.")
        entry = Feedback.of_window(_window(asked), asked.note)
        book().add(entry)
        return _shown(entry)

    @router.post(
        "/streams/{stream}/events/{id}/expected",
        status_code=201,
        responses=STREAM_PROBLEMS | _WRITE_PROBLEMS,
    )
    def expect(
        stream: StreamName, id: str, remark: Annotated[Remark | None, Body()] = None
    ) -> LiveRule:
        """Close an alert's incident, and raise none for the same move at about that size."""
        known = (
            each for each in book().entries.values() if (each.stream, each.alert) == (stream, id)
        )
        if not (entry := next(known, None)):
            with viewing(backend.store_path, stream) as view:
                entry = Feedback.of_alert(*view.moves(id), remark.note if remark else "")
            book().add(entry)
        return _shown(entry)

    @router.delete("/rules/{id}", status_code=204, responses=_WRITE_PROBLEMS)
    def undo(id: str) -> Response:
        """Undo a rule. Recent periods are scored again without it."""
        if id not in book().entries:
            raise NotFoundError(f"There is no rule {id!r:.40}.")
        book().remove(id)
        return Response(status_code=204)

    return router


def _window(asked: QuietRequest) -> Quiet:
    if (asked.end is None) != bool(asked.duration):
        raise UserError("Give either an `end` or a `duration`.")
    now = datetime.now(UTC).replace(microsecond=0)
    start = now if asked.start is None else parse_period(asked.start)
    if asked.start is None and asked.end and not getattr(parse_period(asked.end), "tzinfo", None):
        raise UserError(f"Give a `start` too, or an `end` with a zone, such as {now.isoformat()}.")
    given = asked.model_dump(include={"end", "streams", "nodes"}, exclude_none=True)
    try:
        if asked.duration:
            if not isinstance(start, datetime):
                raise UserError("With a `duration`, the `start` must be a time.")
            given["end"] = start + TypeAdapter(Duration).validate_python(asked.duration)
        return Quiet(start=start, **given)
    except OverflowError:
        raise UserError("That `duration` is too long.") from None
    except ValidationError as error:
        whole = "window" if "end" in given else "duration"
        problems = (f"{name or whole}: {why}" for name, why in mistakes(error).items())
        raise UserError("; ".join(problems)) from None


def _shown(entry: Feedback) -> LiveRule:
    saved = entry.model_dump(mode="json", include={"quiet", "expected"}, exclude_defaults=True)
    shown = entry.model_dump(include={"id", "summary", "note", "created_at", "alert"})
    if not entry.quiet:
        return LiveRule(**shown, kind="expected", streams=[entry.stream], settings=saved)
    (window,) = entry.quiet
    span = {"start": format_period(window.start), "end": format_period(window.end)}
    return LiveRule(
        **shown, **span, kind="quiet", streams=window.streams, nodes=window.nodes, settings=saved
    )
