import os
import shutil
import subprocess
import tarfile

import pytest
from playwright.sync_api import expect, sync_playwright
from tool import REAL_RUN, ROOT, hsatap

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def traces(tmp_path_factory):
    """The folder of made-up runs; see crates/export/examples/sample_traces.rs."""
    folder = tmp_path_factory.mktemp("traces")
    subprocess.run([os.environ["SAMPLE_TRACES"], folder], check=True)
    return folder


@pytest.fixture
def run_named(traces, tmp_path):
    """Finds a made-up run, or unpacks a real application's from shim-tests/traces."""

    def find(name):
        if name == "mi350x":
            return REAL_RUN
        if (traces / name).exists():
            return traces / name
        with tarfile.open(ROOT / f"shim-tests/traces/{name}.tar.gz") as archive:
            archive.extractall(tmp_path / name)
        return tmp_path / name

    return find


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens a run's page, and afterwards requires that it made no request and had no error."""
    page, path, problems = browser.new_page(viewport={"width": 1300, "height": 1400}), tmp_path / "page.html", []
    page.on("pageerror", problems.append)
    page.on("console", problems.append)
    page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))

    def visit(run, *options):
        hsatap("report", run, "--html", path, "--force", *options)
        assert path.stat().st_size < 5_000_000
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert problems == []
