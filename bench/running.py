"""Running one workload under one variant."""

import json
import os
import sqlite3
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Variant:
    """One way to run a workload: untraced, or under some tool."""

    name: str
    preload: Path | None = None
    variables: dict[str, str] = field(default_factory=dict)

    def environment(self) -> dict[str, str]:
        preloads = [str(self.preload or ""), os.environ.get("LD_PRELOAD", "")]
        return os.environ | self.variables | {"LD_PRELOAD": ":".join(filter(None, preloads))}


class Failed(SystemExit):
    """A workload that did not end well. Unless it is caught, it ends the benchmark."""

    def __init__(self, variant: Variant, message: str) -> None:
        super().__init__(f"{variant.name}: {message}")
        self.variant = variant


@dataclass(frozen=True)
class Run:
    """A finished workload, whose files exist until its `with` block ends."""

    folder: Path
    wall_ns: int
    figures: dict[str, int]

    def written_bytes(self) -> int:
        files = (path for path in self.folder.rglob("*") if path.is_file())
        return sum(path.stat().st_size for path in files if path.name != "measurements")


@dataclass(frozen=True)
class Bench:
    """What was built, and where workloads may write."""

    programs: Path
    tool: Path
    scratch: Path
    untraced: Variant
    pass_through: Variant
    shim: Variant
    peer: Variant | None

    def shim_with(self, name: str, **variables: str) -> Variant:
        return Variant(name, self.shim.preload, variables)

    def command(self, program: str, *arguments: object) -> list[str]:
        return [str(self.programs / program), *map(str, arguments)]

    @contextmanager
    def run(self, variant: Variant, command: Sequence[str]) -> Iterator[Run]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as name:
            folder, environment = Path(name), variant.environment()
            start = time.perf_counter_ns()
            result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False)
            wall_ns = time.perf_counter_ns() - start
            if result.returncode != 0:
                errors = result.stderr.decode(errors="replace")
                raise Failed(variant, f"{' '.join(command)} ended with {result.returncode}\n{errors}")
            measurements = folder / "measurements"
            lines = measurements.read_text().splitlines() if measurements.exists() else []
            yield Run(folder, wall_ns, {key: int(value) for key, value in map(str.split, lines)})

    def timed_share(self, run: Run) -> float | None:
        """The share of kernels with times, in a trace of ours or in a peer's rpd database."""
        if any(run.folder.rglob("*.hsatap")):
            command = [str(self.tool), "report", "--json", str(run.folder)]
            kernels = Counter(json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["kernels"])
            return kernels["timed"] / kernels["submitted"]
        for database in [*run.folder.rglob("*.db"), *run.folder.rglob("*.rpd")]:
            with closing(sqlite3.connect(database)) as connection:
                (timed,) = connection.execute("SELECT count(*) FROM rocpd_op WHERE end > start").fetchone()
            return min(1.0, int(timed) / run.figures["all_kernels"])
        return None
