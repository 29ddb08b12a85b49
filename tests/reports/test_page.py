"""The page that `explain --html` writes, in headless Chromium."""

import onnx
import pytest
from playwright.sync_api import expect

from tests.support import ROOT, models
from tests.support.browser import chromium

RESIDUAL = ROOT / "examples/residual.onnx"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(subgraft, browser, tmp_path):
    """Opens a model's page, which must raise no error and ask for no other file."""
    page, faults, path = browser.new_page(offline=True), [], tmp_path / "page.html"
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))

    def visit(model, ops):
        onnx.save(model, tmp_path / "m.onnx")
        subgraft("explain", tmp_path / "m.onnx", "--ops", ops, "--html", path)
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert not faults


def box(page, text):
    return page.locator(".box", has_text=text)


def test_from_the_partitions_down_to_a_node_and_back(visit):
    page = visit(onnx.load(RESIDUAL), "Conv,Relu")
    overview = ["Inputs", "ops#0", "host#0", "ops#1", "host#1", "ops#2", "Outputs"]
    expect(page.locator(".box .title")).to_have_text(overview)
    expect(page.locator(".advice", has_text="Support Add").first).to_contain_text("3 → 2")
    widths = [float(edge.get_attribute("stroke-width")) for edge in page.locator(".edge").all()]
    assert widths[0] < widths[1] < widths[3], "3, 8 and 16 channels cross these edges"
    box(page, "ops#1").click()
    expect(page.locator(".box")).to_have_count(4)
    box(page, "main_conv").click()
    for fact in ("ops: takes it", "f32[batch, 8, 16, 16]", "pads = [1, 1, 1, 1]", "main_relu"):
        expect(page.locator("#panel")).to_contain_text(fact)
    page.go_back()
    page.go_back()
    expect(page.locator(".box .title")).to_have_text(overview)


def test_pan_and_zoom(visit):
    page = visit(onnx.load(RESIDUAL), "Conv,Relu")
    before = box(page, "ops#0").bounding_box()
    page.mouse.move(before["x"] + 20, before["y"] + 20)
    page.mouse.down()
    page.mouse.move(before["x"] + 120, before["y"] + 70, steps=4)
    page.mouse.up()
    assert box(page, "ops#0").bounding_box()["x"] == pytest.approx(before["x"] + 100, abs=2)
    assert "#" not in page.url, "a drag is no click"
    page.click("#zoom-in")
    assert box(page, "ops#0").bounding_box()["width"] > 1.2 * before["width"]


def test_search_reaches_any_page_of_a_long_model(visit):
    ops = ["Neg" if n < 200 and n % 2 else "Relu" for n in range(5000)]
    steps = " ".join(f"[node{n}] v{n + 1} = {op}(v{n})" for n, op in enumerate(ops))
    page = visit(models.from_text(f"g (float[4] v0) => (float[4] v5000) {{ {steps} }}"), "Relu")
    page.get_by_text("Later").click()
    expect(page.locator("#pager")).to_contain_text("Page 2 of 4")
    for name, said in [("node4321", "takes it"), ("node19", "the operator is not supported")]:
        page.fill("#search", name.upper())
        page.press("#search", "Enter")
        expect(page.locator(".chosen .detail")).to_have_text(name)
        expect(page.locator(".chosen")).to_be_in_viewport()
        expect(page.locator("#panel")).to_contain_text(said)
        assert page.locator(".box").count() <= 64


def test_bodies_and_nodes_that_reach_no_output_can_be_found(visit):
    graph = """g (bool c, float[4] x) => (float[4] y) {
        [unused] u = Relu(x)
        [choice] y = If(c) <
            then_branch = t () => (float[4] a) { [inner] a = Relu(x) },
            else_branch = e () => (float[4] b) { b = Neg(x) }>
    }"""
    page = visit(models.from_text(graph), "Relu")
    for name, said in [("unused", "it reaches no output"), ("inner", "In a body of choice")]:
        page.fill("#search", name)
        page.press("#search", "Enter")
        expect(page.locator("#panel")).to_contain_text(said)


def test_names_stay_text(visit):
    model, name = onnx.load(RESIDUAL), '</script><!--<script><img src=x onerror="alert(1)">&amp;'
    model.graph.name = model.graph.node[1].name = name
    page = visit(model, "Conv,Relu")
    expect(page.locator("h1")).to_have_text(name)
    page.fill("#search", "<img")
    page.locator("#results a").click()
    expect(page.locator("#panel p")).to_have_text(name)
    expect(page.locator("img")).to_have_count(0)
