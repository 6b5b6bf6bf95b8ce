"""Avro, read with the schema that it was written with."""

from collections.abc import Callable, Collection
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from io import BytesIO
from itertools import chain
from operator import itemgetter
from typing import Any
from uuid import UUID

import msgspec
from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from flowshift.core.errors import FlowError
from flowshift.streamer.schemas.client import Schema
from flowshift.streamer.schemas.wanted import Getter, Getters, Picked, Picker, Wanted, address_text

_EPOCH = datetime(1970, 1, 1)
_PLAIN = ("string", "int", "long", "float", "double")


def _from_nanoseconds(start: datetime) -> Callable[..., datetime]:
    return lambda count, *_: start + timedelta(microseconds=count // 1000)


# Avro 1.12's, which fastavro would leave as numbers.
LOGICAL_READERS.setdefault("long-timestamp-nanos", _from_nanoseconds(_EPOCH.replace(tzinfo=UTC)))
LOGICAL_READERS.setdefault("long-local-timestamp-nanos", _from_nanoseconds(_EPOCH))


def avro_picker(schema: Schema, wanted: Wanted) -> Picker:
    paths = [*wanted.fields, *chain(*wanted.tables.values())]
    parsed = _parse(schema, {key for path in paths for key in path.split(".")})
    declared = parsed.get("fields", ()) if isinstance(parsed, dict) else ()
    plain = {field["name"] for field in declared if field["type"] in _PLAIN}
    getters = Getters(
        {
            name: itemgetter(name) if name in plain else _getter(name, wanted)
            for name in wanted.fields
        }
    )
    outermost = list({name.partition(".")[0] for name in wanted.fields})

    def pick(payload: bytes) -> Picked:
        stream = BytesIO(payload)
        try:
            value = schemaless_reader(stream, parsed)
        except Exception as error:  # damage shows as any of a dozen built-in errors
            raise FlowError(f"the record does not fit its Avro schema: {error!r:.200}") from None
        if stream.tell() < len(payload):
            raise FlowError("the record is longer than its Avro schema allows")
        if isinstance(value, dict):
            if len(value) > 2 * len(outermost):  # or the collector would keep walking the rest
                value = {name: value.get(name) for name in outermost}
            return getters, (value,)
        if isinstance(value, list) and all(isinstance(each, dict) for each in value):
            return getters, value
        raise FlowError(f"its Avro value is no record, but {value!r:.40}")

    return pick


def _getter(path: str, wanted: Wanted) -> Getter:
    forms, keys = _forms(wanted), path.split(".")
    cells = [_getter(column, wanted) for column in wanted.tables.get(path, ())]

    def rows(table: list[Any]) -> list[Any]:
        return [[get(row) for get in cells] if isinstance(row, dict) else row for row in table]

    if cells:
        forms[list] = rows

    def get(record: dict[str, Any]) -> Any:
        value = record[path] if path in record else _inside(record, keys)
        return forms[type(value)](value) if type(value) in forms else value

    return get


def _forms(wanted: Wanted) -> dict[type, Getter]:
    return {
        datetime: lambda at: wanted.instant(at.timestamp()) if at.tzinfo else at.isoformat(),
        date: date.isoformat,
        Decimal: _number,
        UUID: str,
        bytes: address_text,
    }


def _number(number: Decimal) -> float:
    """An integer if it may be a name, or the number of a period."""
    return int(number) if number.adjusted() < 40 and number == int(number) else float(number)


def _inside(record: dict[str, Any], keys: list[str]) -> Any:
    """The keys of a map may hold dots of their own."""
    value: Any = record
    for place, key in enumerate(keys):
        if not isinstance(value, dict):
            return None
        if key not in value:
            return value.get(".".join(keys[place:]))
        value = value[key]
    return value


def _parse(schema: Schema, keys: Collection[str]) -> Any:
    named: dict[str, Any] = {}
    for text in (*schema.imports.values(), schema.text):
        definition = _adapted(msgspec.json.decode(text), keys)
        # A registry takes defaults that the specification does not, and a reader needs none.
        parsed = parse_schema(definition, named, _ignore_default_error=True)
    return parsed


def _adapted(part: Any, keys: Collection[str]) -> Any:
    """With `_adapt` applied to every object in it, the innermost first."""
    if isinstance(part, list):
        return [_adapted(each, keys) for each in part]
    if isinstance(part, dict):
        return _adapt({name: _adapted(each, keys) for name, each in part.items()}, keys)
    return part


def _adapt(part: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """A renamed field answers to its alias, and one that is not wanted has no logical type:
    a date past the year 9999 in it would otherwise cost the whole record."""
    if part.get("type") != "record":
        return part
    names = {field["name"] for field in part["fields"]}
    for field in part["fields"]:
        if field["name"] in keys:
            continue
        if former := [
            name for name in field.get("aliases", ()) if name in keys and name not in names
        ]:
            field["name"] = former[0]
            continue
        for kind in field["type"] if isinstance(field["type"], list) else [field["type"]]:
            if isinstance(kind, dict) and "name" not in kind:  # a named type may be used again
                kind.pop("logicalType", None)
    return part
