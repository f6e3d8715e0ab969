"""The environment's secrets are neither shown nor shrunk. All of these are made up."""

import json

SECRETS = {
    "AWS_SECRET_ACCESS_KEY": "/madeUpOne0123456789",
    "DB_PASSWORD": "x\\madeUpTwo'&3",
    "SIGNING_KEY": "-----BEGIN KEY-----\nmadeUpThree0123456789\nmadeUpFour\n-----END KEY-----",
}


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
