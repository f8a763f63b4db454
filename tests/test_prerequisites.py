import pytest
from prerequisites import missing


@pytest.mark.parametrize(
    ("ci", "outcome"), [("true", pytest.fail), (None, pytest.skip), ("false", pytest.skip)]
)
def test_what_is_missing_fails_in_ci_and_skips_elsewhere(monkeypatch, ci, outcome):
    monkeypatch.delenv("CI", raising=False)
    if ci is not None:
        monkeypatch.setenv("CI", ci)
    # A skip that escaped would skip this test, where it should fail it.
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match="no nginx") as raised:
        missing("there is no nginx")
    assert raised.type is outcome.Exception
