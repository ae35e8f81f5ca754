import inspect
import random
from collections.abc import Sequence
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import pytest

from dsh_hookspecs.events import EVENT_TYPES, Event
from dsh_plugins.sessions import log_file
from dsh_plugins.sessions.check import check
from support import SAMPLES

SCALARS = {
    str: ["", "a", 'é\u2028\n"', "😀"],
    int: [1, 7, 2**40],
    float: [0.0, 0.25],
    bool: [False, True],
    NoneType: [None],
    Any: [None, 0, "", [1], {"a": {}}],
}


def example(kind, choose):
    origin, arguments = get_origin(kind), get_args(kind)
    if kind in SCALARS:
        return choose.choice(SCALARS[kind])
    if origin is Literal:
        return choose.choice(arguments)
    if origin in (Union, UnionType):
        return example(choose.choice(arguments), choose)
    if origin is dict:
        return {"key": example(Any, choose)}
    if origin in (Sequence, tuple):
        items = [example(arguments[0], choose) for _ in range(choose.randrange(3))]
        return items if origin is Sequence else tuple(items)
    hints = get_type_hints(kind)
    return kind(**{name: example(hints[name], choose) for name in inspect.get_annotations(kind)})


@pytest.mark.parametrize("kind", EVENT_TYPES.values())
def test_every_payload_survives_a_round_trip(kind):
    choose = random.Random(kind.type)
    for _ in range(30):
        payload = example(kind, choose)
        line = log_file.event_line(Event(kind.type, 0, 0, payload.to_json()))
        read = log_file.parse_event(line).payload
        assert {name: getattr(read, name) for name in vars(payload)} == vars(payload)


def test_a_released_log_fits_the_classes_and_is_written_back_the_same():
    path = SAMPLES / "format-1.jsonl"
    assert not check(path, "/", repair=False).damage
    for event in log_file.Tail(path).read():
        if payload := event.payload:
            line = log_file.event_line(event._replace(data=payload.to_json()))
            assert log_file.parse_event(line) == event
