"""The page's jobs, by mouse and by keyboard, on the traces of real applications."""

import re

import pytest
from playwright.sync_api import expect
from tool import REAL_RUN, report

RUNS = ["cupy", "llama_with_graphs", "rccl_slow_full", "rccl_healthy_light", "cupy_hung", "deadlock"]
RUNS += ["mi350x"] * REAL_RUN.exists()
each_run = pytest.mark.parametrize("name", RUNS)
each_hand = pytest.mark.parametrize("hand", ["mouse", "keyboard"])


def use(control, hand):
    control.click() if hand == "mouse" else control.press("Enter")


def selected(page):
    """The selected piece, once it has been drawn, which must be within the window."""
    page.wait_for_function("() => !timeline.frame")
    piece = page.evaluate("""() => {
        const { row, bar } = timeline.selected;
        const y = timeline.canvas.getBoundingClientRect().top + row.top + row.height / 2;
        const rows = byId("rows").getBoundingClientRect();
        const isInSight = row.drawn.some((it) => it.bar === bar) && y > Math.max(rows.top, 0) && y < Math.min(rows.bottom, innerHeight);
        return { kind: row.kind, name: row.look.name(bar.label), at: bar.at, took: bar.took, process: row.process, isInSight };
    }""")
    assert piece["isInSight"], piece
    return piece


def facts(page):
    return dict(zip(*(page.locator(f"#facts {part}").all_text_contents() for part in ["dt", "dd"])))


@each_run
@each_hand
def test_every_finding_leads_to_its_place(open_page, run_named, name, hand):
    page = open_page(run_named(name))
    page.set_viewport_size({"width": 640, "height": 800})
    links = page.locator("#findings a").all()
    assert len(links) == len(report(run_named(name))["findings"])
    for link in links:
        text = link.text_content()
        use(link, hand)
        expect(page.locator("#bars")).to_be_in_viewport()
        if kernel := re.match(r"(\S+) takes |On the critical path, (\S+) matters", text):
            assert selected(page)["name"] == (kernel[1] or kernel[2])
        elif call := re.match(r"The host waits longest in (\w+)", text):
            assert selected(page)["name"] == call[1]
        elif "ran no timed kernel" in text:
            assert selected(page)["kind"] == "idle"
        elif step := re.search(r"the slowest is number (\d+)", text):
            assert selected(page)["name"] == f"step {step[1]}"
        elif rank := re.match(r"Rank (\d+) arrives", text):
            assert selected(page)["name"] == "extra_work" and f"rank {rank[1]}" in facts(page)["Where"].lower()
        elif text.startswith("The run has"):
            assert selected(page)["name"] == "steady"


@each_run
@each_hand
def test_the_rows_of_each_table_lead_to_the_timeline(open_page, run_named, name, hand):
    page, figures = open_page(run_named(name)), report(run_named(name))
    for section, rows, field in [
        ("kernels", [row for row in figures["top"] if row["timed"] == row["calls"]][:1], "max_ns"),
        ("longest-gaps", figures["longest_gaps"][:3], "duration_ns"),
        ("slowest-steps", (figures["steps"] or {"slowest": []})["slowest"][:3], "duration_ns"),
    ]:
        for nth, row in enumerate(rows):
            links = page.locator(f"#{section} tbody a")
            use(links.nth(figures["top"].index(row) if section == "kernels" else nth), hand)
            assert selected(page)["took"] == row[field], (section, row)
    for section in ["gaps", "phases", "streams", "queues", "shapes", "calls", "callers", "graphs", "nodes", "sites"]:
        for link in page.locator(f"#{section} tbody a").all()[:1]:
            use(link, hand)
            selected(page)
            page.keyboard.press("Escape")
            expect(link).to_be_focused()


@each_hand
def test_a_kernel_has_its_next_previous_and_slowest_call(open_page, run_named, hand):
    page = open_page(run_named("cupy"))
    use(page.locator("#kernels a", has_text="relax"), hand)
    go = lambda button: page.click(f"#{button}") if hand == "mouse" else page.keyboard.press(button[0])
    slowest, starts = selected(page), set()
    for button in ["previous"] * 20 + ["next"] * 20:
        go(button)
        starts.add(selected(page)["at"])
    expect(page.locator("#place")).to_have_text("Number 20 of 20 calls of relax")
    go("slowest")
    assert len(starts) == 20 and selected(page) == slowest


@each_hand
def test_a_bar_opens_a_panel_that_stays(open_page, run_named, hand):
    page = open_page(run_named("cupy"))
    page.wait_for_function("() => !timeline.frame")
    if hand == "mouse":
        page.locator("#bars").click(position=page.evaluate("""() => {
            const row = timeline.rows.find((it) => it.kind === "kernels");
            const drawn = row.drawn.findLast((it) => kernelName(it.bar.label) === "relax");
            return { x: (drawn.left + drawn.right) / 2, y: row.top + 12 };
        }"""))
    else:
        page.locator("#bars").press("Enter")
        while selected(page)["name"] != "relax":
            page.keyboard.press("Shift+ArrowRight")
    page.mouse.move(0, 0)
    shown = facts(page)
    assert page.text_content("#whole-name") == "relax"
    assert (shown["Took"], shown["Stream"], shown["Grid"]) == ("20.0 ms", "default", "65,536 work-items in groups of 128")
    assert "VGPR" in shown["Registers"] and "cupy_loop.py:10 in step" in shown["Line"]
    page.locator("#kernels a", has_text="cupy_sum").click()
    assert page.text_content("#whole-name") == "cupy_sum"


@pytest.mark.parametrize("name", ["llama_with_graphs", "flood"] + ["mi350x"] * REAL_RUN.exists())
def test_a_tooltip_names_the_mark_that_is_drawn(open_page, run_named, name):
    page = open_page(run_named(name))
    kernel = page.locator("#kernels tbody .name").nth(4)
    kernel.click()
    page.keyboard.press("0")
    page.wait_for_function("() => !timeline.frame")
    # Only the chosen kernel is opaque, so the pixels tell where it is.
    marks = page.evaluate("""() => timeline.rows.filter((row) => row.kind === "kernels").flatMap((row) => {
        const y = row.top + 16;
        const line = new OffscreenCanvas(timeline.canvas.width, 1).getContext("2d");
        line.drawImage(timeline.canvas, 0, -y);
        const pixels = line.getImageData(0, 0, timeline.canvas.width, 1).data;
        const colourAt = (x) => `#${[...pixels.slice(4 * x, 4 * x + 4)].map((it) => it.toString(16).padStart(2, "0")).join("")}`;
        return [...Array(timeline.canvas.width).keys()].filter((x) => colourAt(x) === `${kernelColour(4)}ff`).map((x) => ({ x, y }));
    })""")
    assert marks
    for mark in marks[:: len(marks) // 25 + 1]:
        page.locator("#bars").hover(position=mark)
        assert page.locator("#tooltip div").first.text_content() == kernel.text_content()


def test_a_gap_on_the_timeline_is_that_of_the_table(open_page, run_named):
    page = open_page(run_named("llama_with_graphs"))
    for row in page.locator("#longest-gaps tbody tr").all():
        cause, _, length, _ = row.locator("td").all_text_contents()
        row.click()
        position = page.evaluate("""async () => {
            const { row, bar } = timeline.selected;
            timeline.select(null);
            await new Promise(requestAnimationFrame);
            return { x: timeline.x(bar.at + bar.took / 2), y: row.top + 7 };
        }""")
        page.locator("#bars").hover(position=position)
        title, figures = page.locator("#tooltip div").all_text_contents()
        assert cause.startswith(title) and figures.startswith(length)


@pytest.mark.parametrize("name", ["llama_with_graphs", "hostile"] + ["mi350x"] * REAL_RUN.exists())
def test_the_filter_finds_each_name_as_it_is_shown(open_page, run_named, name):
    page = open_page(run_named(name))
    cells = page.locator("#kernels tbody tr:visible td:first-child")
    for shown in cells.all_text_contents():
        page.fill("#search", shown)
        assert shown in cells.all_text_contents()
    page.fill("#search", "absent")
    expect(page.locator("#no-match")).to_contain_text("No kernel's name contains “absent”")


def test_sorting_returns_to_the_top(open_page, run_named):
    page = open_page(run_named("flood"))
    view = page.locator("#kernels .scroll")
    assert view.evaluate("(it) => (it.scrollTop = 300, it.scrollTop)") == 300
    page.locator("#kernels").get_by_role("button", name="Mean").press("Enter")
    assert view.evaluate("(it) => it.scrollTop") == 0


def test_the_step_chart_works_by_keyboard(open_page, run_named):
    page = open_page(run_named("cupy"))
    for key in ["ArrowRight"] * 3 + ["Enter"]:
        page.locator("#steps canvas").press(key)
    assert selected(page)["name"] == "step 3"


def test_a_stuck_kernel_runs_to_the_last_heartbeat_with_the_waiting_work_behind_it(open_page, run_named):
    page = open_page(run_named("rccl_graph_full"), "--rank", 2)
    page.locator("#findings a", has_text="unfinished").click()
    stuck = selected(page)
    assert stuck["name"] == "backward_pass" and stuck["took"] > 1e9
    for _ in range(page.evaluate("""() => timeline.rows.findIndex((it) => it.kind === "waiting") - timeline.rows.indexOf(timeline.selected.row)""")):
        page.keyboard.press("ArrowDown")
    waiting = selected(page)
    assert waiting["kind"] == "waiting" and waiting["at"] + waiting["took"] == stuck["at"] + stuck["took"]
    expect(page.locator("#kernels tr", has_text="backward_pass")).to_contain_text("1 unfinished")


def test_the_usual_duration_of_a_stuck_kernel_is_the_median_of_the_table(open_page, run_named):
    page = open_page(run_named("stuck"))
    usual = re.search(r"Usual duration: (.+?) \(", page.text_content("#stuck"))[1]
    assert page.locator("#kernels tbody td").all_text_contents()[5] == usual


@pytest.mark.parametrize("name", [*RUNS, "stuck", "streams", "empty"])
@pytest.mark.parametrize("theme", ["light", "dark"])
def test_nothing_is_cut_off_at_640_pixels(open_page, run_named, name, theme):
    page = open_page(run_named(name))
    page.emulate_media(color_scheme=theme)
    page.set_viewport_size({"width": 640, "height": 800})
    page.wait_for_function("() => !timeline?.frame && document.documentElement.scrollWidth <= 640")
    assert page.locator(".node").evaluate_all("(nodes) => nodes.every((it) => it.scrollHeight <= it.clientHeight)")
    assert page.locator("#findings li").count() > 0
