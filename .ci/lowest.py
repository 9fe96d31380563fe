"""Print a pin for each lower bound in pyproject.toml, as constraints for pip."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = project["optional-dependencies"]
for_users = [*project["dependencies"], *extras["cli"], *extras["dask"]]
for requirement in [*for_users, *extras["test"]]:
    if bound := re.match(r"([\w.-]+)[^;]*>=\s*([\d.]+)[^;]*(;.*)?", requirement):
        print(f"{bound[1]}=={bound[2]}{bound[3] or ''}")
    elif requirement in for_users:
        sys.exit(f"pyproject.toml: {requirement} has no lower bound; give the oldest release that passes")
