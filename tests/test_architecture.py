import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "ARCHITECTURE.md").read_text()


def test_every_path_that_it_names_exists():
    paths = re.findall(r"`(\w+/[\w/.]*)`", PAGE)
    assert len(paths) > 30
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_its_parts_are_all_the_packages_in_the_order_that_lint_checks():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    cells = re.findall(r"^\| (`[^|]+`) \|", PAGE, re.MULTILINE)
    named = [path.strip("/") for cell in cells for path in re.findall(r"`(.+?)`", cell)]
    packages = {f"agentserve/{init.parent.name}" for init in ROOT.glob("agentserve/*/__init__.py")}
    assert set(named) == packages | {"sessions", "channels_app", "evals"}
    for contract in settings["tool"]["importlinter"]["contracts"][:2]:
        prefix = "agentserve/" * ("containers" in contract)
        height = {
            prefix + name.replace(".", "/"): n
            for n, layer in enumerate(reversed(contract["layers"]))
            for name in re.split(" [|:] ", layer)
        }
        heights = [height[name] for name in named if name in height]
        assert len(heights) > 10 and heights == sorted(heights)
