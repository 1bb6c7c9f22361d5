"""An export that does not end well leaves nothing under the final name."""

import os
import pty
import resource
import signal
import subprocess
import time

import pytest
from tool import command

FORMATS = ["perfetto", "chrome", "csv", "rpd", "parquet"]


def stopped_midway(run, format_name, folder):
    """An export that is held still while it has a draft. One that was too quick is tried again."""
    for attempt in range(20):
        (place := folder / str(attempt)).mkdir()
        process = subprocess.Popen(command("export", run, "--format", format_name, "-o", place / "out"))
        while process.poll() is None and not any(place.rglob("*.partial")):
            time.sleep(0.001)
        process.send_signal(signal.SIGSTOP)
        drafts = [path.stat().st_size for path in place.rglob("*.partial")]
        if drafts and sum(drafts) < 2_000_000:
            return process, place
        process.kill()
        process.wait()
    raise AssertionError("the export was never caught midway")


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_partial_file(traces, tmp_path, format_name, number):
    process, place = stopped_midway(traces / "flood", format_name, tmp_path)
    process.send_signal(number)
    process.send_signal(signal.SIGCONT)
    assert process.wait(timeout=120) == -number
    left = list(place.rglob("*"))
    if number == signal.SIGKILL:
        left = [path for path in left if path.is_file() and not path.name.startswith(".hsatap-")]
    assert left == []


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_failed_write_leaves_nothing(traces, tmp_path, format_name):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    arguments = command("export", traces / "flood", "--format", format_name, "-o", tmp_path / "out")
    result = subprocess.run(arguments, preexec_fn=limit_file_size, capture_output=True, text=True, check=False)
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "nothing was written" in result.stderr


def test_progress_is_shown_only_on_a_terminal(traces, tmp_path):
    arguments = command("export", traces / "one_host", "--format", "perfetto", "-o", tmp_path / "out", "--force")
    terminal, its_device = pty.openpty()
    subprocess.run(arguments, stderr=its_device, env={**os.environ, "TERM": "xterm"}, check=True)
    assert b"exporting" in os.read(terminal, 65536)
    assert b"exporting" not in subprocess.run(arguments, capture_output=True, check=True).stderr
