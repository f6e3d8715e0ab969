from hypothesis import settings

pytest_plugins = ["pytester", "harness"]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
