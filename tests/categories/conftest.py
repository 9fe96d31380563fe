from tests.cli.conftest import command, refusal  # noqa: F401
