import re

from support.generated import ROOT


def test_the_examples_run():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/building.md").read_text(), re.DOTALL)
    assert examples
    exec("\n".join(examples), {})
