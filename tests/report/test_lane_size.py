"""Long logs and many workflows. A page stalls by the number of its elements, so that is what is held down."""

from types import SimpleNamespace

from playwright.sync_api import expect

from comfy_test.model import event as ev
from comfy_test.report.lane.transcript import Line, within_budget
from comfy_test.report.lane.workflows import graphs_of

MOST_ELEMENTS = 3000


def elements(page):
    return page.evaluate("document.querySelectorAll('*').length")


def test_every_one_of_200_000_lines_is_in_reach_and_few_are_drawn(page, visit, new_lane):
    lane = new_lane(workflows=("chatty",), levels=("execution",))
    with lane.level("execution"):
        lane.emit(ev.WorkflowStarted(workflow="chatty"))
        lane.log("\n".join(f"line {number}." + " wraps" * 40 * (number % 50 == 0) for number in range(200_000)))
        lane.emit(ev.WorkflowEnded(workflow="chatty", status="pass", seconds=1), after=1)
    folder = lane.finish()
    for address in ("#chatty", "#/replay"):
        visit(folder, address)
        expect(page.locator("#stage h2")).to_contain_text(address.strip("#/"))
        page.locator(".log input").fill("line 123456.")
        expect(page.locator(".now")).to_have_text("line 123456.")
        expect(page.locator(".now")).to_be_in_viewport()
        page.locator(".lines").evaluate("box => box.scrollTop = box.scrollHeight")
        expect(page.get_by_text("line 199999.")).to_be_in_viewport()
        page.locator(".lines").evaluate("box => box.scrollTop = 0")
        expect(page.get_by_text("line 1.", exact=True)).to_be_in_viewport()
        assert elements(page) < MOST_ELEMENTS


def test_a_selection_across_lines_that_are_not_drawn_is_copied_whole(page, visit, new_lane):
    lane = new_lane()
    for number in range(3000):
        lane.log(f"line {number}.")
    visit(lane.finish(), "#/replay")
    page.locator(".lines").evaluate("box => box.scrollTop = 0")
    page.get_by_text("line 1.", exact=True).click()
    page.locator(".lines").evaluate("box => box.scrollTop = box.scrollHeight")
    page.get_by_text("line 2998.", exact=True).click(modifiers=["Shift"])
    page.keyboard.press("ControlOrMeta+c")
    page.evaluate("document.body.append(document.createElement('textarea'))")
    page.locator("textarea").press("ControlOrMeta+v")
    assert page.locator("textarea").input_value().splitlines() == [f"line {number}." for number in range(1, 2999)]


def test_of_100_workflows_only_the_open_one_is_built_or_loaded(page, visit, build_lane):
    videos = set()
    page.on("request", lambda request: request.url.endswith(".mp4") and videos.add(request.url.split("/")[-2]))
    visit(build_lane(workflows=tuple(f"flow{number:03}" for number in range(100))))
    expect(page.locator("#workflows li")).to_have_count(100)
    page.get_by_label("Filter the workflows").fill("077")
    page.locator("#workflows li a:visible").click()
    expect(page.locator("video")).to_have_js_property("duration", 6)
    assert videos == {"flow077"}
    assert elements(page) < MOST_ELEMENTS


def test_a_log_too_big_for_a_page_loses_only_the_middle_of_its_longest_output():
    texts = [("output", "short")] * 5 + [("error", "the cause")] + [("output", f"noise {n}") for n in range(10_000)]
    lines = [Line(n, 0, kind, text) for n, (kind, text) in enumerate(texts)]
    kept = within_budget(lines, budget=20_000)
    [gap] = [line for line in kept if "left out" in line.text]
    assert len(kept) < 400
    assert (kept[:20], kept[-20:]) == (lines[:20], lines[-20:])
    assert f"{len(lines) - len(kept) + 1:,} lines" in gap.text
    assert within_budget(lines) == lines


def test_an_hours_graph_is_thinned_and_keeps_its_peak():
    samples = [SimpleNamespace(at=t, ram_gb=1, cpu_cores=0, vram_gb=9 if t == 1234 else 2) for t in range(3600)]
    graphs = list(graphs_of(samples, 3600))
    assert [(graph.name, graph.peak) for graph in graphs] == [("RAM", 1), ("VRAM", 9), ("CPU", 0)]
    assert graphs[1].outline.count(",") < 500
