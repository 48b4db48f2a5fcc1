import tests.conftest  # noqa: F401 (it keeps the tests on the CPU and away from the user's kernel cache)
