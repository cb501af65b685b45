"""Prints constraints that hold pip to the lower bounds in pyproject.toml."""

import re
import tomllib
from pathlib import Path

LOWER_BOUND = re.compile(r"([\w.-]+)(?:\[.*?\])?\s*>=\s*([\w.]+)")


def main() -> None:
    text = (Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8")
    project = tomllib.loads(text)["project"]
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for bound in filter(None, map(LOWER_BOUND.match, group)):
            print(f"{bound[1]}=={bound[2]}")


if __name__ == "__main__":
    main()
