"""What is taken for a secret in an ignored file. All of these are made up."""

import pytest

from pytest_minimize.observe.secret_sources import in_files


def found_in(folder, name, text):
    (folder / name).write_text(text)
    return list(in_files([folder / name], folder))


@pytest.mark.parametrize(
    ("name", "text", "secret"),
    [
        ("local.yml", "db:\n  password: >-\n    madeUp!24\nmode: fast-2\n", "madeUp!24"),
        ("local.yml", "tokens:\n  - madeUp!24\nmode: fast-2\n", "madeUp!24"),
        ("local.py", 'KEY: str = "madeUp!24"\nMODE = "fast-2"\n', "madeUp!24"),
        ("local.py", 'A = {"b": get("PASSWORD", "madeUp!24"), "mode": "fast-2"}', "madeUp!24"),
        ("local.py", 'KEYS = [\n    "madeUp!24",\n]\nMODE = "fast-2"\n', "madeUp!24"),
        ("local.ini", "store = Name=dev;AccountKey=madeUp!24;Mode=fast-2\n", "madeUp!24"),
        (".env", "URL=redis://:made/Up24@db/0\nMODE=fast-2\n", "made/Up24"),
    ],
)
def test_secret_is_found_with_a_way_back_to_it_and_its_neighbour_is_not(
    tmp_path, name, text, secret
):
    found = found_in(tmp_path, name, text)
    assert any(source.read(tmp_path, {}) == secret for _, source in found if source)
    assert {"fast-2", "PASSWORD"}.isdisjoint(value for value, _ in found)


def test_escaped_quote_is_part_of_it(tmp_path):
    assert 'made"Up24' in dict(found_in(tmp_path, ".env", 'PASSWORD="made\\"Up24"\n'))


def test_body_of_a_function_with_such_a_name_is_none(tmp_path):
    assert not found_in(tmp_path, "local.py", 'def get_token():\n    return get("api/v2.json")\n')
