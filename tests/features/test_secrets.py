"""Secrets are neither shown, saved nor shrunk. All of these are made up."""

import json
import subprocess
import zlib

import pytest

from harness import ONE_CULPRIT, any_values, needs_git, posix_only

pytestmark = any_values

SECRETS = {
    "AWS_SECRET_ACCESS_KEY": "/madeUpOne0123456789",
    "DB_PASSWORD": "x\\madeUpTwo'&3",
    "SIGNING_KEY": "-----BEGIN KEY-----\nmadeUpThree0123456789\nmadeUpFour\n-----END KEY-----",
}


def holders(project, run=None):
    """The files that hold a secret, in hex too, and our part of the summary if that does."""
    files = (p for p in project.path.rglob("*") if p.is_file())
    found = {p.relative_to(project.path).as_posix(): p.read_bytes() for p in files}
    if run:
        summary = run.output.partition(" minimal reproductions ")[2].partition("short test")[0]
        found["summary"] = (summary + json.dumps(run.failures)).encode()
    return [
        name
        for name, content in sorted(found.items())
        if (b"madeUp" in content or b"madeUp".hex().encode() in content)
        and not any(part in name for part in (".git/", "__pycache__", ".pytest_cache"))
    ]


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
    assert holders(project) == ["out.xml"]  # in pytest's own traceback
    for *keys, text in map(eval, project.calls):
        assert set(keys) <= set(SECRETS.values())
        assert SECRETS["AWS_SECRET_ACCESS_KEY"] in text or "/" not in text


TOKEN = "madeUp9fQ2xLm7Zr4K"
CHECKING = f"""
    import os, zlib

    def send(settings, rows):
        token = settings["token"]
        token = token.decode() if isinstance(token, bytes) else token
        if zlib.crc32(token[-{len(TOKEN)}:].encode()) != {zlib.crc32(TOKEN.encode())}:
            raise PermissionError
        if 7 in rows and "FIXED" not in os.environ:
            raise LookupError(token)
    """
HANDING_ON = """
    import base64, json, os, pathlib, re
    import app

    @pytest.fixture
    def settings():
        return {{"token": {token}, "region": "eu"}}

    def test_it(settings):
        app.send(settings, [3, 7])
    """


def assert_kept_files_work(project, failure):
    project.assert_faithful(failure)
    for file in (failure["file"], failure["regression_test"]):
        project.save({"kept.py": (project.path / file).read_text()})
        assert "LookupError" in project.pytest("kept.py").output
    project.save({"kept.py": None})


@pytest.mark.slow
@pytest.mark.parametrize(
    "token",
    ["os.environ['API_TOKEN']", "b'Bearer ' + os.environ['API_TOKEN'].encode()"],
    ids=["text", "part-of-bytes"],
)
def test_saved_files_read_it_from_the_environment(project, token):
    project.environment["API_TOKEN"] = TOKEN
    project.write(HANDING_ON.format(token=token), app=CHECKING)
    run = project.minimize("--minimize-report=out.md")
    assert (run.failure["status"], holders(project, run)) == ("minimal", [])
    assert "region" not in run.shown()
    assert_kept_files_work(project, run.failure)
    del project.environment["API_TOKEN"]
    assert "it needs a secret from the variable API_TOKEN" in project.replay(run.failure).output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("API_KEYS", f"other1234567890,{TOKEN}"),
        ("CREDENTIALS", json.dumps({"id": "a", "client": TOKEN})),
        ("DATABASE", f"host=db password={TOKEN} user=ann"),
    ],
    ids=["list", "json", "connection"],
)
def test_saved_files_read_a_part_of_a_variable(project, name, value):
    project.environment[name] = value
    token = f"re.search('made[U]p[A-Za-z0-9]+', os.environ[{name!r}])[0]"
    project.write(HANDING_ON.format(token=token), app=CHECKING)
    run = project.minimize("--minimize-report=out.md")
    assert (run.failure["status"], holders(project, run)) == ("minimal", [])
    assert_kept_files_work(project, run.failure)


@needs_git
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("conf/local.json", json.dumps({"db": {"password": TOKEN}}).encode()),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                (
                    ".env",
                    f"USER=ann\r\nexport DB_PASSWORD='{TOKEN}' # ours\r\n".encode("utf-8-sig"),
                ),
                (".env", f"STRIPE={TOKEN}\n".encode("utf-16")),
                ("conf/local.yaml", f"db:\n  password: {TOKEN}\n".encode()),
                ("conf/local.yaml", f"api_keys:\n- {TOKEN}\nmode: a\n".encode()),
                ("conf/local.py", f'DB = get("DB_PASSWORD", "{TOKEN}")\n'.encode()),
                ("conf/local.toml", f'url = "postgres://ann:{TOKEN}@db/shop"'.encode()),
                ("conf/token", f"{TOKEN}\n".encode()),
            ]
        ),
    ],
    ids=["json", "env", "utf-16", "yaml", "list", "default", "url", "whole-file"],
)
def test_saved_files_read_it_from_the_ignored_file(project, name, content):
    text = f"pathlib.Path({name!r}).read_bytes().replace(bytes(1), b'').decode('latin-1')"
    project.write(
        HANDING_ON.format(token=f"re.search('made[U]p[A-Za-z0-9]+', {text})[0]"), app=CHECKING
    )
    project.commit("Failing")
    project.save({".gitignore": ".env\nconf/\n__pycache__", name: content})
    run = project.minimize("--minimize-report=out.md")
    assert (run.failure["status"], set(holders(project, run)) - {name}) == ("minimal", set())
    assert_kept_files_work(project, run.failure)


@pytest.mark.slow
def test_value_that_holds_one_in_another_spelling_stays_whole(project):
    project.environment["API_TOKEN"] = TOKEN
    token = "base64.b64encode(b'ann:' + os.environ['API_TOKEN'].encode())"
    app = CHECKING.replace("token.decode()", "__import__('base64').b64decode(token).decode()")
    project.write(HANDING_ON.format(token=token), app=app)
    run = project.minimize()
    assert [each["what"] for each in run.failure["left_whole"]] == ["settings"]
    assert holders(project, run) == []
    project.assert_faithful(run.failure)


@posix_only
@pytest.mark.slow
def test_id_of_a_case_and_an_option_hold_none(project):
    project.environment["API_TOKEN"] = TOKEN
    project.write(
        """
        import os, app

        @pytest.mark.parametrize("token", [os.environ["API_TOKEN"]])
        def test_it(token, pytestconfig):
            app.send({"token": token + pytestconfig.option.token}, [3, 7])
        """,
        app=CHECKING,
        conftest="def pytest_addoption(parser): parser.addoption('--token')",
    )
    run = project.minimize(f"--token={TOKEN}", "--junitxml=out.xml")
    assert holders(project, run) == ["out.xml"]  # in pytest's own name for the test
    assert '--token="$API_TOKEN"' in run.failure["command"]
    assert "--minimize-replay" in (project.path / "out.xml").read_text()


@pytest.mark.slow
def test_value_that_a_conftest_makes_up_is_no_secret(project):
    conftest = f"import os\nos.environ['API_TOKEN'] = {TOKEN!r}"
    project.write(
        HANDING_ON.format(token="os.environ['API_TOKEN']"), app=CHECKING, conftest=conftest
    )
    assert TOKEN in project.standalone(project.minimize().failure)


@needs_git
@pytest.mark.slow
def test_patch_has_none_among_its_lines_of_context(project):
    project.environment["API_TOKEN"] = TOKEN
    app = f"OLD = {TOKEN!r}\nLIMIT = {{}}\n"
    project.write("import app\ndef test_it(): assert app.LIMIT == 10")
    project.commit("Passing", {"app.py": app.format(10)})
    project.save({"app.py": app.format(9)})
    run = project.minimize()
    assert holders(project, run) == ["app.py"]
    subprocess.run(run.failure["change"]["command"], shell=True, check=True, cwd=project.path)
    assert (project.path / "app.py").read_text() == app.format(10)


@pytest.mark.slow
def test_paths_that_the_run_could_not_open_do_not_matter(project):
    names = ["/" + "long" * 100, "secrets/" + "long" * 100]
    opening = f"for name in {names}:\n    with pytest.raises(OSError): open(name)\n"
    project.write(opening + ONE_CULPRIT)
    assert project.minimize().shown() == "rows = [77]"
