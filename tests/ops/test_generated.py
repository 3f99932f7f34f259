import pytest

from support.generated import COMMAND, FILES, ROOT


@pytest.mark.parametrize("path", FILES)
def test_is_current(path):
    assert (ROOT / path).read_text() == FILES[path](), f"run `{COMMAND}`"
