"""The environment's secrets are neither shown nor shrunk. All of these are made up."""

import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pytest_minimize.observe.secrets import Secrets

SECRETS = {
    "AWS_SECRET_ACCESS_KEY": "/madeUpOne0123456789",
    "DB_PASSWORD": "x\\madeUpTwo'&3",
    "SIGNING_KEY": "-----BEGIN KEY-----\nmadeUpThree0123456789\nmadeUpFour\n-----END KEY-----",
}


def masked(text, **environment):
    return Secrets(environment).masked(text)


def test_no_report_shows_one_and_no_rerun_gets_a_part_of_one(project):
    project.environment |= SECRETS
    project.write(
        f"""
        import os

        @pytest.fixture
        def settings():
            keys = [os.environ[name] for name in {list(SECRETS)}]
            return {{"keys": keys, "text": f"first\\nkey={{keys[0]}}\\nlast", "rows": [3, 7]}}

        def test_it(settings):
            spy.note([*settings.get("keys", ()), settings.get("text", "")])
            if len(settings["keys"]) == 3 and "key=/" in settings["text"] and 7 in settings["rows"]:
                raise PermissionError(settings)
        """
    )
    run = project.minimize("--minimize-report=out.md", "--junitxml=out.xml", "-v")
    assert "'key=***'" in run.shown()
    ours = [
        run.output.partition(" minimal reproductions ")[2].partition("short test summary")[0],
        json.dumps(run.failure),
        (project.path / "out.md").read_text(),
        (project.path / "out.xml").read_text().partition("<failure")[0],
    ]
    assert not [text for text in ours if "madeUp" in text]
    for *keys, text in map(eval, project.calls):
        assert set(keys) <= set(SECRETS.values())
        assert SECRETS["AWS_SECRET_ACCESS_KEY"] in text or "/" not in text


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


def test_path_of_a_key_file_is_no_secret():
    assert masked(__file__, SSL_KEY_FILE=__file__) == __file__
