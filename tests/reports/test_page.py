"""The page that `explain --html` writes, in headless Chromium and Firefox."""

import html
import re

import onnx
import pytest

from tests.support import ROOT, models
from tests.support.browser import BROWSERS, PAINTED, launch

PHONE = (360, 640)
HOSTILE = '</script><!--<script><img src=x onerror="alert(1)">&amp;'
BODIES = """g (bool c, float[4] x) => (float[4] z) {
    [unused] u = Relu(x)
    a = Relu(x) b = Neg(a) d = Relu(b)
    [choice] y = If(c) <
        then_branch = t () => (float[4] r) { [inner] p = Relu(d) q = Neg(p) r = Relu(q) },
        else_branch = e () => (float[4] s) { s = Neg(d) }>
    z = Relu(y)
}"""
# Each measure has another partition on top. 249,990 floats are just under 1 MB.
UNEVEN = """g (float[2] small, float[249990] large, float[128, 128] square) => (float[249990] y) {
    a = Relu(small) b = Relu(a) c = Relu(b) d = Relu(c) e = ReduceSum(d)
    f = Add(e, square) g = MatMul(f, f) h = ReduceSum<keepdims = 0>(g)
    y = Add(h, large)
}"""
FOLDING = """g (float[4] x) => (float[4] y) <float[4] weight = {1, 2, 3, 4}> {
    a = Relu(x) [measure] n = Size(a) [widen] f = Cast<to = 1>(n) b = Mul(a, f) y = Mul(b, weight)
}"""


def long_model():
    ops = ["Neg" if n < 200 and n % 2 else "Relu" for n in range(1000)]
    steps = " ".join(f"[node{n}] v{n + 1} = {op}(v{n})" for n, op in enumerate(ops))
    return models.from_text(f"main_graph (float[4] v0) => (float[4] v1000) {{ {steps} }}")


def wide_model():
    """One partition, whose first layer is far wider than a window."""
    branches = " ".join(f"a{n} = Relu(x) b{n} = Add(a{n}, b{n - 1})" for n in range(1, 12))
    leaves = " ".join(f"c{n} = Relu(x)" for n in range(20))
    ends = ", ".join(f"c{n}" for n in range(20))
    return models.from_text(
        f"g (float[4] x) => (float[4] y) {{ b0 = Relu(x) {branches} {leaves} y = Sum(b11, {ends}) }}"
    )


@pytest.fixture(scope="module")
def pages(subgraft, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    residual, hostile = (onnx.load(ROOT / "examples/residual.onnx") for _ in range(2))
    hostile.graph.node[1].name = HOSTILE
    cases = {
        "residual": (residual, "Conv,Relu"),
        "lowered": (residual, "Relu,Mul,Add", "--bridge"),
        "absorbed": (residual, "Conv,Relu", "--bridge"),
        "excluded": (residual, "Conv,Relu", "--exclude", "op:Conv"),
        "<img>": (hostile, "Conv,Relu"),
        "folded": (models.from_text(FOLDING), "Relu,Mul", "--bridge"),
        "bodies": (models.from_text(BODIES), "Relu"),
        "whole": (models.from_text(BODIES), "Relu,Neg,If"),
        "uneven": (models.from_text(UNEVEN), "Relu,Add,MatMul"),
        "unbroken": (models.from_text(FOLDING), "Relu"),
        "long": (long_model(), "Relu"),
        "wide": (wide_model(), "Relu,Add,Sum"),
    }
    for name, (model, *options) in cases.items():
        # As in a download cache, the name that titles the page is that of a link.
        onnx.save(model, folder / name.encode().hex())
        (folder / f"{name}.onnx").symlink_to(name.encode().hex())
        subgraft("explain", folder / f"{name}.onnx", "--html", folder / f"{name}.html", "--ops", *options)
    return folder


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    with launch(request.param) as browser:
        yield browser


@pytest.fixture
def visit(browser, pages):
    """Opens a model's page, which must raise no error and ask for no other file."""

    def visit(name, fragment="", **options):
        browser.open(pages / f"{name}.html", fragment, **options)
        return browser

    browser.messages.clear()
    browser.requests.clear()
    yield visit
    assert not browser.messages
    assert all(re.fullmatch(r"(about|data):.*|file:.*\.html(#.*)?", url) for url in browser.requests), (
        browser.requests
    )


def search(page, words):
    page.press("/", *words)
    return page.texts("#results a")


def camera(page):
    return page.each("#scene", "it.getAttribute('transform')")[0]


def test_from_the_partitions_down_to_a_node_and_back(visit):
    page = visit("residual")
    overview = ["Inputs", "ops#0", "host#0", "ops#1", "host#1", "ops#2", "Outputs"]
    assert page.texts(".box .title") == overview
    assert any("3 → 2" in advice and "Add" in advice for advice in page.texts(".advice"))
    widths = page.each(".edge", "Number(it.getAttribute('stroke-width'))")
    assert widths[0] < widths[1] < widths[3], "3, 8 and 16 channels cross these edges"
    page.click(".box rect + .title", "ops#1")
    assert len(page.texts(".box")) == 4
    page.click(".box", "main_conv")
    for fact in ("ops: takes it", "f32[batch, 8, 16, 16]", "pads = [1, 1, 1, 1]", "main_relu"):
        assert fact in page.text("#panel")
    page.travel(-2)
    assert page.texts(".box .title") == overview


def test_a_rewrite_is_listed_and_shown_whole(visit):
    page = visit("lowered")
    page.click(".tabs a", "Rewrites")
    assert "BatchNormalization, lowered to 2 nodes: Mul, Add" in page.text("#panel")
    page.click("#panel a", "stem_norm")
    assert page.texts(".box .title") == ["Mul", "Add"]
    page.click(".box", "normed")
    assert page.texts(".box .note") == ["added for stem_norm"] * 2
    assert "Bridging added it forstem_norm" in page.text("#panel")


@pytest.mark.parametrize(
    ("name", "words", "said"),
    [
        ("lowered", "stem_norm", "lowered to 2 nodes"),
        ("lowered", "batchnormalization", "lowered to 2 nodes"),
        ("absorbed", "stem_conv", "Replaced with itstem_convConv"),
        ("folded", "measure", "folded into constants"),
        ("folded", "weight", "Constantweightf32[4]"),
        ("folded", "x", "Model inputx"),
        ("residual", "ops#1", "4nodes"),
        ("residual", "skip", "skip_conv"),
        ("bodies", "unused", "it reaches no output"),
        ("bodies", "inner", "In a body of choice"),
        ("whole", "inner", "Taken whole"),
    ],
)
def test_search_finds(visit, name, words, said):
    page = visit(name)
    page.press("/", *words, "Enter")
    assert said in page.text("#panel")
    assert page.texts("h1:focus")


def test_arrow_keys_reach_every_result(visit):
    page = visit("long")
    search(page, "NEG")
    assert page.text("#results [role=status]") == "100 results"
    page.press(*["Down"] * 33, "Up")
    assert page.is_exposed("#results a:focus", "node63")
    page.press("Enter")
    assert page.text(".chosen .detail") == "node63"
    search(page, "node876")
    page.press("Escape")
    assert page.each("#results", "it.hidden") == [True]
    page.press("Down", "Enter")
    assert page.is_exposed(".chosen", "node876")
    assert len(page.texts(".box")) <= 64


def test_partitions_and_their_inputs_are_sorted(visit):
    page = visit("uneven", size=PHONE)
    page.click(".tabs a", "Partitions", by="touch")
    for column, order in [("nodes", "012"), ("arithmetic", "120"), ("boundary", "210")]:
        page.click("nav.columns a", column, by="touch")
        assert page.texts(".row.columns a") == [f"ops#{n}" for n in order]
    page.click("#panel a", "ops#2", by="touch")
    assert page.texts("#panel a[href^='#value']") == ["large", "h", "y"]


def test_back_restores_the_lists_the_scroll_and_the_picture(visit):
    page = visit("long")
    page.click("summary", "Neg")
    page.click("details[open] .more")
    page.drag([(200, 500), (230, 400), (260, 300)])
    page.click("#zoom-in")
    page.each("#panel a", "it.closest('details').open && it.scrollIntoView()", "node41")

    def state():
        return camera(page), page.each("#panel", "[it.scrollTop, it.innerText]")[0]

    before = state()
    assert before[1][0] > 0
    page.click("details[open] a", "node41")
    assert state() != before
    page.travel(-1)
    assert state() == before
    assert page.text("a:focus") == "node41"


@pytest.mark.parametrize("size", [(1280, 720), PHONE])
def test_an_open_part_starts_on_screen(visit, size):
    assert visit("wide", "#part=0", size=size).is_exposed(".box")
    page = visit("long", "#part=90", size=size)
    page.click("#crumbs a", "long.onnx")
    assert page.is_exposed(".chosen", "ops#45")


def test_an_unknown_address_is_named(visit):
    page = visit("residual")
    for fragment in [
        "#node=99",
        "#part=-1",
        "#node=1x",
        "#page=1",
        "#part=0&page=3",
        "#list=length",
        "#nonsense",
    ]:
        page.run(f"(location.hash = '{fragment}', {PAINTED})")
        assert fragment in page.text("[role=alert]")
    page.click(".box", "ops#0")
    assert not page.texts("[role=alert]")


def test_the_keyboard_reaches_everything_and_stays_on_screen(visit):
    page = visit("long")
    page.each("#search", "it.focus()")
    page.press("Tab", *["Down"] * 21)
    assert page.is_exposed(".box:focus", "ops#10")
    page.press("Enter")
    assert page.is_exposed(".box:focus", "node20")
    page.travel(-1)
    assert page.is_exposed(".box:focus", "ops#10")
    page.press("End")
    assert page.is_exposed(".box:focus")
    page.press("Tab", "Enter")
    assert "2 of 4" in page.text("#pager")
    assert page.text("#pager a:focus") == "Later ›"
    page.press(*["Tab"] * 5, "Enter")
    assert page.text("#panel a:focus") == "Partitions"
    assert page.texts(".row.columns")


def test_a_drag_pans_and_is_no_click(visit):
    page = visit("residual")
    for by in ("mouse", "touch"):
        x, y = page.middle(".box", "ops#0")
        page.drag([(x + step, y) for step in (0, 30, 60, 100)], by=by)
        assert page.middle(".box", "ops#0") == pytest.approx((x + 100, y), abs=2)
        assert page.run("location.hash") == ""


def test_a_pinch_zooms_about_the_fingers(visit):
    page = visit("residual", size=PHONE)
    width, (x, y) = page.bounds(".box", "ops#0")["width"], page.middle(".box", "ops#0")
    page.drag(*([(x + side * reach, y) for reach in (40, 60, 80)] for side in (-1, 1)), by="touch")
    assert page.bounds(".box", "ops#0")["width"] == pytest.approx(2 * width, rel=0.05)
    assert page.middle(".box", "ops#0") == pytest.approx((x, y), abs=3)
    page.click(".box", "ops#0", by="touch")
    assert page.text("h1") == "ops#0"


def test_nothing_covers_a_control_on_a_phone(visit):
    page = visit("long", "#page=1", size=PHONE)
    assert page.bounds("#pager")["right"] < page.bounds("#zoom")["left"]
    page.click("#pager a", "Later", by="touch")
    assert "3 of 4" in page.text("#pager")
    assert page.each("html, aside", "it.scrollWidth <= it.clientWidth") == [True, True]


def test_partitions_in_bodies_are_labelled_and_counted(visit):
    page = visit("bodies")
    assert sorted(page.texts(".box .note")) == ["in else_branch of choice"] + ["in then_branch of choice"] * 3
    assert any(edge.startswith("host#1 → ops#3") for edge in page.texts(".edge"))
    assert "in 5 partitions" in page.text("#panel")
    assert page.texts(".proof summary") == [
        "a path leaves it 2 times, which forces 3",
        "bodies of control flow need 2",
    ]


def test_wording(visit):
    assert visit("wide").texts(".figures div")[0] == "1partition"
    assert "1.0 MB" in visit("uneven", "#list=ports").text("#panel")
    page = visit("excluded")
    assert "`" not in page.text("#panel")
    assert "op:Conv" in page.text("#panel code")
    assert visit("long").run("document.title") == "long.onnx · ops · Subgraft"
    assert visit("long", "#part=2").run("document.title") == "ops#1 · long.onnx · ops · Subgraft"


def test_only_causes_of_breaks_are_listed_as_such(visit):
    assert "Breaks by cause" in visit("residual").texts("h2")
    assert "Breaks by cause" not in visit("unbroken").texts("h2")


def test_assumed_lengths_are_owned_up_to_in_every_panel(visit):
    for fragment in ("", "#part=2"):
        assert visit("residual", fragment, size=PHONE).is_exposed("footer", "batch")
    assert not visit("long").texts("footer")


def test_names_stay_text(visit):
    page = visit("<img>")
    assert page.text("h1") == "<img>.onnx"
    search(page, "<img")
    page.click("#results a")
    assert page.text("#panel p:not(.note)") == HOSTILE
    assert not page.texts("img")


def test_links_work_in_a_notebook_s_frame(visit, pages):
    source = html.escape((pages / "residual.html").read_text())
    style = "position: fixed; inset: 0; width: 100%; height: 100%; border: 0"
    (pages / "notebook.html").write_text(
        f'<meta charset="utf-8"><iframe style="{style}" srcdoc="{source}"></iframe>'
    )
    where = visit("residual").middle(".box", "ops#1")
    page = visit("notebook")
    page.drag([where])
    assert page.each("iframe", "it.contentDocument.querySelector('h1').textContent") == ["ops#1"]
