"""The page of `hsatap report --html`, in headless Chromium."""

import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect
from tool import report, totals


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
    expect(page.locator("#whole-name")).to_have_text("step 1")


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
    expect(window).to_contain_text("from 0 µs")
    bars.hover(position={"x": 134, "y": 66})
    expect(page.locator("#tooltip")).to_contain_text("forward90.0 µs")
    # The page opens on the kernels, and the host's first call came before them.
    page.click("#zoom-all")
    expect(window).to_contain_text("Showing 19.2 ms, from 0 µs")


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


def cells(page, section):
    return [row.locator("td").all_text_contents() for row in page.locator(f"#{section} tbody tr").all()]


def test_streams_graphs_calls_and_lines_have_their_sections(open_page, traces):
    page = open_page(traces / "streams")
    assert [row[1:4] + row[-1:] for row in cells(page, "streams")] == [
        ["default", "1", "10.0 µs", "1"],
        ["1", "4", "32.0 µs", "1, 2"],
        ["2", "3", "100 µs", "1, 2"],
    ]
    assert [row[:3] for row in cells(page, "graphs")] == [["1", "replayed", "2"]]
    assert [row[1:4] for row in cells(page, "nodes")] == [["1", "left", "60.0 µs"], ["2", "right", "40.0 µs"]]
    assert cells(page, "calls")[0][:3] == ["hipStreamSynchronize (1 unfinished)", "synchronising", "2"]
    assert cells(page, "callers")[0][:2] == ["hipStreamSynchronize", "train.py:21"]
    assert cells(page, "sites")[0] == ["train.py:20 in step", "left", "2", "60.0 µs"]
    assert ["left", "8", "8", "16", "0 B", "0 B", "8/8", ""] in cells(page, "resources")
    expect(page.locator("#late")).to_contain_text("before hipGraphLaunch at train.py:20")
    expect(page.locator("#ranges")).to_contain_text("3.00 µs of kernel time (2.1%) is in no range")
    assert cells(page, "ranges")[0][-1] == "4.9%"
    expect(page.locator("#copies")).to_contain_text("As kernels")
    expect(page.locator("#stuck .culprit")).to_contain_text("(stream 2)hipGraphLaunch, graph 1, launch 2, node 2")


def test_a_tooltip_has_the_stream_node_and_line_and_twins_are_told_apart(open_page, traces):
    page = open_page(traces / "streams")
    page.evaluate("timeline.view(0, 400_000)")
    expect(page.locator("#window")).to_contain_text("Showing 400 µs")

    def tooltip(title, us):
        position = page.evaluate(
            """([title, ns]) => ({ x: timeline.x(ns), y: timeline.rows.find((row) => row.title === title).top + 5 })""",
            [title, us * 1000],
        )
        page.locator("#bars").hover(position=position)
        return page.locator("#tooltip div").all_text_contents()

    assert tooltip("stream 2", 235)[2:] == ["stream 2, graph 1, node 1", "train.py:20"]
    assert tooltip("stream 2", 380)[::2] == ["right, unfinished", "stream 2, graph 1, node 2"]
    assert tooltip("queue 1", 3.5)[2:] == []
    longer, shorter = (name for name in kernel_names(page) if name.startswith("twin"))
    assert {tooltip("default stream", 25)[0], tooltip("stream 1", 25)[0]} == {longer, shorter}
    page.fill("#search", shorter)
    assert kernel_names(page) == [shorter]


def test_busy_time_above_the_span_is_explained(open_page, run_named):
    run = run_named("rccl_slow_full")
    figures = report(run)
    assert figures["busy_ns"] > figures["span_ns"]
    expect(open_page(run).locator(".figure", has_text="GPU busy")).to_contain_text("summed over 4 GPUs")


def test_filters_that_match_nothing_are_explained(open_page, traces):
    page = open_page(traces / "one_host", "--name", "absent")
    expect(page.locator("#findings")).to_contain_text("the filters match none", ignore_case=True)


def check_flood(page, run):
    calls, times = zip(*totals(run).values())
    assert drawn_kernels(page) == [sum(calls), sum(times)]
    # The shortest kernel is never the longest of a bar.
    shortest = report(run)["top"][-1]
    page.locator("#kernels tbody tr").last.click()
    assert page.evaluate("() => timeline.selected.bar.took") == shortest["max_ns"]
    page.keyboard.press("Escape")
    page.locator("#findings a").nth(1).press("Enter")
    expect(page.locator("#place")).to_contain_text("as far as they are the longest of their bars")
    page.click("#zoom-all")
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
