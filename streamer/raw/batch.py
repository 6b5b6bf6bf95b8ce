"""Events in any format are gathered into columns, which are far quicker to work through."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from flowshift.core.errors import FlowError
from flowshift.streamer.raw.fields import UNREADABLE, FieldReader
from flowshift.streamer.schemas.wanted import Getters, Picked

Problems = dict[int, FlowError]  # the first that each event has, by its row


class EventBatch:
    """An event's origin is the number of the record, or the line, that held it."""

    def __init__(self, fields: FieldReader) -> None:
        self.unreadable: list[tuple[int, FlowError]] = []  # with their origins
        self._fields = fields
        self._groups: dict[Getters, tuple[list[Any], list[int]]] = {fields.getters: ([], [])}
        self._json, self._json_origins = self._groups[fields.getters]

    def add(self, value: Picked, origin: int) -> None:
        if isinstance(value, bytes):
            try:
                self._json.append(self._fields.read_one(value))
                self._json_origins.append(origin)
                return
            except UNREADABLE:
                events, problems = self._fields.read(value)
                self.unreadable += [(origin, FlowError(problem)) for problem in problems]
                value = self._fields.getters, events
        getters, objects = value
        held, origins = self._groups.get(getters) or self._groups.setdefault(getters, ([], []))
        for each in objects:
            held.append(each)
            origins.append(origin)

    def table(self) -> tuple[dict[str, list[Any]], list[int], Problems]:
        """A column for each field, where None is a missing or wrong value; and the origins."""
        columns: dict[str, list[Any]] = {name: [] for name in self._fields.types}
        all_origins: list[int] = []
        all_problems: Problems = {}
        for getters, (objects, origins) in self._groups.items():
            problems: Problems = {}
            for name, column in columns.items():
                get = getters.by_name.get(name)
                values = mapped(get, objects, problems) if get else [None] * len(objects)
                is_checked = getters is self._fields.getters
                column += values if is_checked else self._checked(name, values, problems)
            all_problems |= {len(all_origins) + row: error for row, error in problems.items()}
            all_origins += origins
        return columns, all_origins, all_problems

    def _checked(self, name: str, values: list[Any], problems: Problems) -> list[Any]:
        """By the rules for JSON."""
        kind = self._fields.types[name] | None

        def check(value: Any) -> Any:
            try:
                return msgspec.convert(value, kind, strict=False)
            except msgspec.ValidationError as error:
                raise FlowError(f"the event has the wrong shape: {error} in {name!r}") from None

        try:
            return msgspec.convert(values, list[kind], strict=False)  # type: ignore[valid-type]
        except msgspec.ValidationError:
            return mapped(check, values, problems)


def mapped(
    function: Callable[[Any], Any],
    values: Sequence[Any],
    problems: Problems,
    quick: Callable[[Any], Any] | None = None,
) -> list[Any]:
    """A value that raises FlowError gives None. `quick` does the same, but for its messages."""
    try:
        return list(map(quick or function, values))
    except FlowError:
        results = []
    for row, value in enumerate(values):
        try:
            results.append(function(value))
        except FlowError as error:
            problems.setdefault(row, error.with_traceback(None))
            results.append(None)
    return results
