"""A secret is masked in each of its spellings. All of these are made up."""

import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pytest_minimize.observe.secret_sources import in_variables
from pytest_minimize.observe.secrets import Secrets


def masked(text, **environment):
    secrets = Secrets()
    for secret in in_variables(environment):
        secrets.add(*secret)
    return secrets.masked(text)


@given(
    st.text(max_size=9),
    st.text(max_size=9),
    st.lists(st.sampled_from([repr, ascii, json.dumps]), max_size=2),
)
def test_one_is_masked_however_it_is_escaped(start, end, escapes):
    secret = text = f"{start}-9z-{end}-x1"
    assume(secret == secret.strip())
    for escape in escapes:
        text = escape(text)
    assert "9z" not in masked(f"got {text}", TOKEN=secret)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("'x7Kq...Zp41' == 'a'", "'***...***' == 'a'"),
        ("Skipping 3 identical characters: q2mVb8Lw0Zp4", "Skipping 3 identical characters: ***"),
        ("x7 and postgres", "x7 and postgres"),
    ],
)
def test_what_is_left_of_a_shortened_one_is_masked(text, shown):
    assert masked(text, API_TOKEN="x7Kq2mVb8Lw0Zp41", DB_PASSWORD="postgres") == shown


def test_short_one_of_letters_is_masked_unless_it_is_a_word():
    assert masked("xKqPzLmW, Admins", TOKEN="xKqPzLmW", PASSWORD="Admins") == "***, Admins"


def test_path_of_a_key_file_is_no_secret():
    assert masked(__file__, SSL_KEY_FILE=__file__) == __file__
