"""Every format is read by the same rules, and refused in the same words."""

import json

import pytest

from dcsr.tables.stored import formats
from dcsr.tables.stored.versions import Format, NewerVersionError

ALL = [each for each in vars(formats).values() if isinstance(each, Format)]
LENGTH = Format(
    "dcsr-length",
    "length",
    {1: lambda old: old | {"cm": 100 * old["m"]}, 2: lambda old: old | {"mm": 10 * old["cm"]}},
)


def test_formats_have_their_own_names_and_a_migration_from_every_earlier_version():
    assert len({each.name for each in ALL}) == len(ALL) > 10
    for each in ALL:
        assert sorted(each.migrations) == list(range(1, each.version)), each.name


@pytest.mark.parametrize(
    ("version", "content"), [(1, {"m": 2}), (2.0, {"cm": 200}), (3, {"mm": 2000})]
)
def test_migrations_run_in_order_from_the_stored_version(version, content):
    upgraded = LENGTH.upgraded({"format": "dcsr-length", "version": version, **content})
    assert (upgraded["version"], upgraded["mm"]) == (3, 2000)


def test_what_is_saved_is_read_back(tmp_path):
    LENGTH.save(path := tmp_path / "a.json", {"mm": 5, "name": "Δη"})
    with LENGTH.opened(path) as stored:
        assert stored == {"format": "dcsr-length", "version": 3, "mm": 5, "name": "Δη"}
    assert LENGTH.peek(path) == stored
    assert formats.FRONT.peek(path) == LENGTH.peek(tmp_path / "absent.json") == {}


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "it is damaged, or not a dcsr length"),
        (b"\xff\xfa\x00\x01\x80", "it is damaged, or not a dcsr length"),
        pytest.param(b"[" * 100_000, "it is damaged, or not a dcsr length", id="nested"),
        (b"[1]", "it is not a dcsr length"),
        ({"format": "dcsr-front"}, "it is not a dcsr length"),
        ({"version": 4}, "it has format version 4, from a newer dcsr; upgrade"),
        *(({"version": bad}, "it is damaged") for bad in (0, "1", 1.5, True, None)),
        ({"version": 1}, "it lacks 'm'"),
        ({}, "it lacks 'mm'"),
    ],
)
def test_a_refusal_names_the_file_and_the_reason(content, reason, tmp_path):
    if isinstance(content, dict):
        content = json.dumps(LENGTH.header | content).encode()
    (path := tmp_path / "a.json").write_bytes(content)
    message = f"cannot read .*a.json: .*{reason}"
    with pytest.raises(ValueError, match=message) as caught, LENGTH.opened(path) as stored:
        stored["mm"]
    assert isinstance(caught.value, NewerVersionError) == ("newer" in reason)
