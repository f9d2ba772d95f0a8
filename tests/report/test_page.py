"""The page in Chromium, offline and from a file. Every test also requires no error and no request."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

import scgsne

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = [pytest.mark.subprocess, pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on the PATH")]
RED, GREEN, BLUE, PURPLE = (255, 0, 0), (0, 170, 0), (0, 0, 255), (170, 0, 170)
HOSTILE = [
    "</script><script>document.title='run'</script>",
    "<img src=x onerror=\"document.title='run'\">",
    "'\"><!-- {{ 1 + 1 }} $\\beta$ &amp; \u2028 細胞",
    "__proto__",
]


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=["--enable-unsafe-swiftshader"])


@pytest.fixture(scope="module")
def file(_checked, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    return scgsne.pl.report(
        _checked, path, bases=["good", "bad"], color=["batch", "depth", "CD3E"], use_rep="X_pca"
    ).path


@pytest.fixture
def visit(browser):
    context, faults = browser.new_context(offline=True), []

    def opened(path, width=1100, before=None):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 600})
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url != path.as_uri() and faults.append(request.url))
        if before:
            page.add_init_script(before)
        page.goto(path.as_uri())
        return page

    yield opened
    context.close()
    assert faults == []


@pytest.fixture
def page(visit, file):
    return drawn(visit(file))


def drawn(page):
    expect(page.locator("#maps")).to_have_attribute("aria-busy", "false")
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page


def where(image, color):
    """The pixels of about this colour, as x and y."""
    return np.argwhere(np.abs(np.asarray(image.convert("RGB"), int) - color).max(axis=2) < 40)[:, ::-1]


def picture(page, place=0):
    return Image.open(io.BytesIO(drawn(page).locator(".stage").nth(place).screenshot()))


def colors_on(page, place):
    image = picture(page, place)
    return [color for color in (RED, GREEN, BLUE, PURPLE) if len(where(image, color)) > 20]


def on_screen(page, embedding, points):
    """Where points of the first map lie at first: it fills 92% of its square."""
    page.locator(".stage").first.scroll_into_view_if_needed()
    box, low, high = page.locator(".stage").first.bounding_box(), embedding.min(axis=0), embedding.max(axis=0)
    offsets = (points - (low + high) / 2) / (high - low).max() * 0.92 * box["height"] * np.array([1, -1])
    return offsets + np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def saved(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).first.click()
    return io.BytesIO(download.value.path().read_bytes())


def saved_names(page):
    return list(pd.read_csv(saved(page, "Save names"), dtype=str, keep_default_na=False)["cell"])


@pytest.mark.parametrize("width", [1500, 375])
def test_the_maps_have_their_colours_and_equal_axes_in_any_window(visit, file, width):
    page = drawn(visit(file, width))
    assert colors_on(page, 0) == colors_on(page, 1) == [RED, GREEN, BLUE, PURPLE]
    across, down = np.ptp(where(picture(page), RED), axis=0)
    assert across == pytest.approx(down, rel=0.06)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_hovering_names_a_cell_and_a_click_shows_its_true_distances(page, checked):
    embedding, data = checked.obsm["X_good"], checked.obsm["X_pca"]
    cell = 300 + np.sort(cdist(embedding[300:450], embedding), axis=1)[:, 1].argmax()  # the loneliest of A
    page.mouse.move(*on_screen(page, embedding, embedding[cell]) + 1)
    page.mouse.move(*on_screen(page, embedding, embedding[cell]))
    expect(page.locator("#tip strong")).to_have_text(f"cell {cell}")
    expected = ["A", checked.obs["batch"].iloc[cell], str(cell), "0"]
    assert page.locator("#tip dd").all_inner_texts()[:4] == expected

    page.mouse.click(*on_screen(page, embedding, embedding[cell]))
    expect(page.locator("#pick-cell strong")).to_have_text(f"cell {cell}")
    expect(page.locator("#pick-make-up li")).to_have_text(["A14 · 100%"])
    assert RED not in colors_on(page, 1)
    assert len(where(picture(page, 1), (0, 114, 178))) > 40  # its neighbours, on the other map too
    other = embedding[:, 0].argmin()
    page.mouse.move(*on_screen(page, embedding, embedding[other]), steps=2)
    expect(page.locator("#tip strong")).to_have_text(f"cell {other}")
    shown = float(page.locator("#tip dd").first.inner_text())
    assert shown == pytest.approx(np.linalg.norm(data[cell] - data[other]), rel=0.005)


def test_zooming_and_panning_move_both_maps(page, checked):
    embedding = checked.obsm["X_good"]
    before = [where(picture(page, place), BLUE) for place in (0, 1)]
    x, y = on_screen(page, embedding, np.array([22, -8]))
    page.mouse.move(x, y)
    page.mouse.wheel(0, -500)
    page.wait_for_timeout(300)
    page.mouse.move(0, 0)  # or a cell's tooltip would hide others
    zoomed = [where(picture(page, place), BLUE) for place in (0, 1)]
    assert all(now[:, 1].std() > 1.5 * then[:, 1].std() for now, then in zip(zoomed, before, strict=True))

    page.mouse.move(x, y)
    drawn(page).mouse.down()
    for step in range(1, 5):
        page.mouse.move(x - 10 * step, y)
        drawn(page)
    page.mouse.up()
    page.mouse.move(0, 0)
    assert where(picture(page), BLUE).mean(axis=0) - zoomed[0].mean(axis=0) == pytest.approx([-40, 0], abs=5)
    expect(page.locator("#pick")).to_be_hidden()
    page.get_by_role("button", name="Reset").first.click()
    assert where(picture(page, 1), BLUE).mean(axis=0) == pytest.approx(before[1].mean(axis=0), abs=1)


def test_colouring_by_a_gene_a_column_with_gaps_and_the_placement(page):
    is_b = where(picture(page), BLUE).mean(axis=0)
    page.select_option("#coloring", label="CD3E")
    assert where(picture(page), (253, 231, 37)).mean(axis=0) == pytest.approx(is_b, abs=3)
    page.select_option("#coloring", label="depth")
    assert page.locator("#legend").inner_text().split() == ["0", "599", "no", "value"]
    page.select_option("#coloring", label="Placement overall")
    well, badly = (len(where(picture(page, place), (31, 95, 153))) for place in (0, 1))
    assert well > 1.5 * badly


def test_the_legend_picks_out_groups(page):
    page.locator("#legend button", has_text="A").click()
    assert colors_on(page, 0) == colors_on(page, 1) == [GREEN]
    page.locator("#legend button", has_text="B").click(modifiers=["Shift"])
    expect(page.locator("#selection-title")).to_have_text("300 cells selected")
    page.click("#clear-selection")
    assert len(colors_on(page, 0)) == 4


@pytest.mark.parametrize("by", ["shift", "menu"])
def test_a_lasso_shows_on_the_other_map_with_its_make_up_and_saves_names(page, checked, by):
    page.select_option("#coloring", label="cell_type")
    page.keyboard.down("Shift") if by == "shift" else page.select_option("#drag", "lasso")
    corners = on_screen(page, checked.obsm["X_good"], np.array([[16, -3], [28, -3], [28, -14], [16, -14], [16, -3]]))
    page.mouse.move(*corners[0], steps=2)
    page.mouse.down()
    for corner in corners[1:]:
        for _ in range(2):  # the library heeds one move in 10 ms
            page.mouse.move(*corner, steps=4)
            page.wait_for_timeout(30)
    page.mouse.up()
    page.keyboard.up("Shift")
    expect(page.locator("#selection-make-up li")).to_have_text(["B150 · 100%"])
    assert colors_on(page, 1) == [BLUE]
    assert saved_names(page) == list(checked.obs_names[450:600])


def test_a_view_is_saved_as_an_image(page):
    page.locator("#legend button", has_text="cycling").click()
    on_the_page = len(where(picture(page), RED))
    image = Image.open(saved(page, "Save image"))
    assert len(where(image, RED)) == pytest.approx(on_the_page + 11 * 11, rel=0.05)  # with its key in the legend
    assert len(where(image, BLUE)) == 11 * 11


def test_a_click_on_a_finding_shows_its_cells(page):
    findings = page.locator("#findings")
    findings.get_by_role("button", name="A, in 2 pieces").click()
    assert colors_on(page, 1) == [GREEN]
    findings.get_by_role("button", name="B and C", exact=True).click()
    expect(page.locator("#maps")).to_be_in_viewport(ratio=0.5)
    assert colors_on(page, 0) == [BLUE, PURPLE]
    findings.get_by_role("button", name="Loop 1").click()
    expect(page.locator("#legend-title")).to_have_text("Angle on loop 1")
    assert saved_names(page) == [f"cell {number}" for number in range(300)]
    page.locator("#scores circle").first.click()
    expect(page.locator("#selection-note")).to_contain_text("“cycling” and “A” lie at")


def test_the_keyboard_is_enough(page):
    page.focus("#find")
    page.keyboard.type("nobody\n")
    expect(page.locator("#not-found")).to_be_visible()
    page.fill("#find", "cell 65")
    page.keyboard.press("Enter")
    expect(page.locator("#pick-cell strong")).to_have_text("cell 65")
    for key in ["Escape", *["Tab"] * 5, *["ArrowRight"] * 4, *"+++"]:
        page.keyboard.press(key)
    drawn(page).keyboard.press("s")
    expect(page.locator("#selection-make-up li")).to_have_text(["C100 · 100%"])
    page.keyboard.press("Enter")
    expect(page.locator("#pick-cell dd")).to_have_text("C")


def test_text_stays_text_on_the_page_and_in_a_spreadsheet(visit, checked, tmp_path):
    risky = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "007", "1-2", "1e5", "'quoted"]
    plain = ['a "b", c', "two\nlines", "12", "AAAC-1", HOSTILE[0]]
    checked.obs_names = [*risky, *plain, *checked.obs_names[len(risky + plain) :]]
    checked.obs[HOSTILE[1]] = checked.obs["cell_type"].cat.rename_categories(HOSTILE)
    checked.var_names = HOSTILE[2:]
    checked.obsm[name := "<b>'map\""] = checked.obsm["X_bad"]
    options = {"bases": name, "groupby": HOSTILE[1], "color": HOSTILE[2], "title": HOSTILE[0], "use_rep": "X_pca"}
    options["cell_names"] = True
    page = drawn(visit(scgsne.pl.report(checked, tmp_path / "report.html", **options).path))
    assert page.locator("#legend bdi").all_text_contents() == HOSTILE
    assert page.locator("#coloring option").all_text_contents()[:2] == HOSTILE[1:3]
    page.locator("#findings button", has_text="in 2 pieces").click()
    assert page.text_content("#selection-note") == f"On {name}, “{HOSTILE[1]}” is in 2 pieces."
    page.locator("#legend button").first.click()
    assert saved_names(page)[: len(risky + plain)] == [f"'{text}" for text in risky] + plain
    page.fill("#find", HOSTILE[0])
    page.keyboard.press("Enter")
    expect(page.locator("#pick-cell strong")).to_have_text(HOSTILE[0])
    assert (page.title(), page.locator("img").count(), page.locator("script").count()) == (HOSTILE[0], 0, 3)


def test_one_category_two_hundred_and_none(visit, checked, tmp_path):
    checked.obs["many"] = [None] * 100 + [f"type {number % 200}" for number in range(600)]
    checked.obs["none"], checked.obs["nan"] = pd.Categorical([None] * 700), np.nan
    options = {"bases": "good", "groupby": "patient", "color": ["many", "none", "nan"], "use_rep": "X_pca"}
    page = drawn(visit(scgsne.pl.report(checked, tmp_path / "report.html", **options).path))
    expect(page.locator("#legend button")).to_have_text(["a secret700"])
    page.select_option("#coloring", label="many")
    expect(page.locator("#legend button")).to_have_count(201)
    page.locator("#legend button", has_text="no value").click()
    expect(page.locator("#selection-title")).to_have_text("100 cells selected")
    for name in ("none", "nan"):
        page.select_option("#coloring", label=name)
        expect(drawn(page).locator("#legend")).to_contain_text("no value")


def test_without_webgl_it_says_so_and_the_rest_can_be_read(visit, file):
    page = drawn(visit(file, before="HTMLCanvasElement.prototype.getContext = () => null"))
    expect(page.locator("#no-webgl")).to_be_visible()
    expect(page.locator(".viewer")).to_be_hidden()
    page.get_by_role("button", name="A, in 2 pieces").click()
    page.click("#select-methods")
    assert page.evaluate("getSelection().toString()").startswith("The map good was supplied")


def test_it_works_in_a_notebooks_frame(visit, checked, tmp_path):
    shown = scgsne.pl.report(checked, bases="good", use_rep="X_pca")._repr_html_()
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{shown}", "utf-8")
    frame = visit(tmp_path / "notebook.html").frame_locator("iframe")
    frame.get_by_role("link", name="Maps").click()
    expect(frame.locator("#maps")).to_have_attribute("aria-busy", "false")
    frame.locator("#legend button").first.click()
    expect(frame.locator("#selection-title")).to_have_text("300 cells selected")
