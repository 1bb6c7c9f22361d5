"""Prints the licences of the crates in a release build. Run it in the checkout."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], encoding="utf-8")


def main(target: str) -> None:
    tree = cargo("tree", "--edges=normal", "--prefix=none", f"--target={target}")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(cargo("metadata", "--format-version=1", f"--filter-platform={target}"))

    print("hsatap contains these crates. Their licences' texts follow.\n")
    users: dict[str, list[str]] = defaultdict(list)
    for crate in metadata["packages"]:
        if crate["source"] is None or (crate["name"], "v" + crate["version"]) not in linked:
            continue
        print(f"{crate['name']} {crate['version']}: {crate['license']}")
        for path in sorted(Path(crate["manifest_path"]).parent.iterdir()):
            if path.is_file() and path.name.upper().startswith(("LICEN", "COPYING", "NOTICE")):
                users[path.read_text(encoding="utf-8", errors="replace")].append(crate["name"])
    for text, names in users.items():
        print(f"\n===== {', '.join(names)} =====\n\n{text}")


if __name__ == "__main__":
    main(sys.argv[1])
