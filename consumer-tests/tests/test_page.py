"""The page of `hsatap report --html`, in headless Chromium."""

import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright
from tool import hsatap, totals

expect.set_options(timeout=60_000)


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


def kernel_names(page):
    return page.locator("#kernels tbody tr:visible .name").all_text_contents()


def drawn_kernels(page):
    return page.evaluate("""() => timeline.rows.filter((row) => row.kind === "kernels").flatMap((row) => row.bars)
        .reduce(([count, total], bar) => [count + bar.count, total + bar.total], [0, 0])""")


def test_findings_gaps_steps_and_stragglers_are_shown(open_page, traces):
    page = open_page(traces / "one_host")
    assert page.locator("#findings li").count() > 0
    expect(page.locator("#figures")).to_contain_text("20 steps")
    expect(page.locator("#gaps")).to_contain_text("the host submitted late")
    expect(page.locator("#stragglers tbody tr").first).to_contain_text("2 (pid 1002 on node0)")
    expect(page.locator("#stuck")).to_be_hidden()
    page.locator("#steps canvas").click(position={"x": 62, "y": 60})
    expect(page.locator("#window")).to_contain_text("Showing 1.14 ms")


def test_the_kernel_table_sorts_and_filters(open_page, traces):
    page = open_page(traces / "one_host")
    assert kernel_names(page) == ["ncclDevKernel_AllReduce", "backward", "forward"]
    page.locator("#kernels").get_by_role("button", name="Kernel").click()
    assert kernel_names(page) == ["backward", "forward", "ncclDevKernel_AllReduce"]
    for _ in range(2):
        page.locator("#kernels").get_by_role("button", name="Total").click()
    assert kernel_names(page) == ["forward", "backward", "ncclDevKernel_AllReduce"]
    page.fill("#search", " WARD")
    assert kernel_names(page) == ["forward", "backward"]


def test_the_timeline_zooms_pans_and_names_what_is_under_the_pointer(open_page, traces):
    page = open_page(traces / "one_host", "--rank", 0)
    window, bars = page.locator("#window"), page.locator("#bars")
    expect(window).to_contain_text("Showing 19.1 ms")
    whole = bars.screenshot()
    page.click("#zoom-in")
    expect(window).to_contain_text("Showing 9.57 ms")
    assert bars.screenshot() != whole
    for _ in range(10):
        bars.press("ArrowLeft")
    expect(window).to_contain_text("from 100 µs")
    bars.hover(position={"x": 119, "y": 50})
    expect(page.locator("#tooltip")).to_contain_text("forward90.0 µs")
    page.click("#zoom-all")
    expect(window).to_contain_text("Showing 19.1 ms")


def test_hostile_names_stay_text(open_page, traces):
    page = open_page(traces / "hostile")
    assert page.evaluate("() => window.broken") is None
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
    assert len(set(kernel_names(page))) == 10
    assert max(map(len, kernel_names(page))) < 200
    shown = []
    for row in page.locator("#kernels tbody tr").all():
        row.click()
        shown.append(page.text_content("#whole-name"))
    escape = lambda match: f"\\u{{{ord(match[0]):x}}}"
    assert shown == [re.sub("[\0-\x1f]", escape, name) for name in totals(traces / "hostile")]


def test_a_deadlock_is_drawn_as_a_cycle(open_page, traces):
    page = open_page(traces / "deadlock")
    expect(page.locator("#stuck h2")).to_contain_text(re.compile("deadlock", re.IGNORECASE))
    graph = page.locator("#stuck svg")
    assert graph.locator(".edge.culprit").count() >= graph.locator(".node.culprit").count() >= 2


def test_filters_that_match_nothing_are_explained(open_page, traces):
    page = open_page(traces / "one_host", "--name", "absent")
    expect(page.locator("#findings")).to_contain_text("the filters match none", ignore_case=True)


def check_flood(page, run):
    calls, times = zip(*totals(run).values())
    assert drawn_kernels(page) == [sum(calls), sum(times)]
    for _ in range(10):
        page.click("#zoom-in")
    expect(page.locator("#window code")).to_contain_text("--from")


def test_a_long_run_is_merged_and_the_offered_options_show_each_kernel(open_page, traces):
    page = open_page(traces / "flood")
    check_flood(page, traces / "flood")
    page = open_page(traces / "flood", *page.text_content("#window code").split())
    expect(page.locator("#window")).to_contain_text("Showing")
    assert page.locator("#window code").count() == 0
    assert 100 < drawn_kernels(page)[0] < 3000


@pytest.mark.slow
def test_ten_million_kernels_fit(open_page, tmp_path):
    subprocess.run([os.environ["SAMPLE_TRACES"], tmp_path, "10000000"], check=True)
    check_flood(open_page(tmp_path / "flood"), tmp_path / "flood")
    shutil.rmtree(tmp_path / "flood")
