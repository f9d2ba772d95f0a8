"""The page in Chromium, offline and from a file. Every test also requires no error and no request."""

import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

import scgsne

from .browsing import (
    AROUND_B,
    BLUE,
    CHROMIUM,
    COLORS,
    GREEN,
    OFFLINE,
    PURPLE,
    RED,
    TWO_FRAMES,
    colors_in,
    opened,
    where,
    within,
)

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
pytestmark = [pytest.mark.subprocess, pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on the PATH")]
INK, UNSELECTED, YES, FAULT = (27, 36, 48), (227, 229, 233), (26, 127, 75), (179, 38, 30)
PHONE = {"viewport": {"width": 390, "height": 720}, "has_touch": True, "is_mobile": True}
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
        yield driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture(scope="module")
def tabs():
    return {}


@pytest.fixture
def visit(browser, tabs):
    """A new tab costs more than a test, so there is one for each kind of device."""
    used = []

    def visited(path, before=None, **device):
        if (kind := repr([before, device])) not in tabs:
            page = browser.new_page(offline=True, **{"viewport": {"width": 1280, "height": 800}} | device)
            tabs[kind] = page, (faults := [])
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda message: message.type == "error" and faults.append(message.text))
            page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
            if before:
                page.add_init_script(before)
        page, faults = tabs[kind]
        faults.clear()
        used.append(faults)
        page.mouse.move(0, 0)
        page.goto(f"{path.as_uri()}?{id(used)}")  # at the same address it would keep its menu and its scroll
        return page

    yield visited
    assert not any(used)


@pytest.fixture
def page(visit, file):
    return drawn(visit(file))


def drawn(page):
    expect(page.locator("#maps")).to_have_attribute("aria-busy", "false")
    page.evaluate(f"new Promise((done) => {TWO_FRAMES})")
    return page


def picture(page, place=0):
    return opened(drawn(page).locator(".stage").nth(place).screenshot())


def colors_on(page, place):
    return colors_in(picture(page, place))


def on_screen(page, embedding, points, place=0):
    page.locator("#viewer").evaluate("(viewer) => viewer.scrollIntoView()")
    return within(page.locator(".stage").nth(place).bounding_box(), embedding, np.array(points))


def drag(page, corners):
    page.mouse.move(*corners[0])
    page.mouse.down()
    for corner in corners[1:]:
        page.mouse.move(*corner)
    page.mouse.up()
    page.mouse.move(0, 0)  # or a cell's tooltip would hide others


def named(page, name):
    return page.locator(".legend:visible button", has=page.get_by_text(name, exact=True))


def find(page, text):
    page.fill("#find", text)
    page.keyboard.press("Enter")


def saved(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).first.click()
    return io.BytesIO(download.value.path().read_bytes())


def saved_names(page, heading="cell"):
    return list(pd.read_csv(saved(page, "Save names"), dtype=str, keep_default_na=False)[heading])


def test_the_maps_have_equal_axes_and_need_no_webgl_and_outlive_a_lost_context(visit, file):
    """Neither WebGL nor any extension of it can be had here."""
    only_2d = """const { prototype } = HTMLCanvasElement, get = prototype.getContext;
        prototype.getContext = function (kind) { return kind === "2d" ? get.call(this, kind) : null }"""
    page = drawn(visit(file, only_2d))
    assert colors_on(page, 0) == colors_on(page, 1) == COLORS
    across, down = np.ptp(where(picture(page), RED), axis=0)
    assert across == pytest.approx(down, rel=0.06)
    canvases = page.locator("canvas")
    canvases.evaluate_all("(all) => all.forEach((canvas) => canvas.getContext('2d').reset())")  # as a loss leaves them
    assert colors_on(page, 0) == ()
    canvases.evaluate_all("(all) => all.forEach((canvas) => canvas.dispatchEvent(new Event('contextrestored')))")
    assert colors_on(page, 0) == colors_on(page, 1) == COLORS


def test_without_scripts_there_are_still_pictures_with_their_key(visit, file, checked):
    page = visit(file, java_script_enabled=False)
    expect(page.get_by_text("These are still pictures")).to_be_visible()
    expect(page.locator(".legend:visible li")).to_have_text(["cycling300", "A150", "B150", "C100"])
    assert page.locator(":is(select, .stage, .tool):visible").count() == 0
    image = opened(page.locator(".still").first.screenshot())
    box, embedding = {"x": 0, "y": 0, "width": image.width, "height": image.height}, checked.obsm["X_good"]
    assert colors_in(image) == COLORS
    assert where(image, BLUE).mean(axis=0) == pytest.approx(within(box, embedding, np.array([22, -8])), abs=4)


def test_hovering_names_a_cell_and_a_click_shows_its_true_distances(page, checked):
    embedding, data = checked.obsm["X_good"], checked.obsm["X_pca"]
    cell = 300 + np.sort(cdist(embedding[300:450], embedding), axis=1)[:, 1].argmax()  # the loneliest of A
    page.mouse.move(*on_screen(page, embedding, embedding[cell]))
    expect(page.locator("#tip strong")).to_have_text(f"cell {cell}")
    assert page.locator("#tip dd").all_inner_texts()[:4] == ["A", checked.obs["batch"].iloc[cell], str(cell), "0"]

    page.mouse.click(*on_screen(page, embedding, embedding[cell]))
    expect(page.locator("#pick-title")).to_have_text(f"cell {cell} (A)")
    expect(page.locator("#pick-note")).to_contain_text("14 of “A”.")
    page.click("#by-distance")
    assert RED not in colors_on(page, 1)
    assert len(where(picture(page, 1), (0, 114, 178))) > 40  # its neighbours, on the other map too
    other = embedding[:, 0].argmin()
    page.mouse.move(*on_screen(page, embedding, embedding[other]))
    expect(page.locator("#tip strong")).to_have_text(f"cell {other}")
    shown = float(page.locator("#tip dd").last.inner_text())
    assert shown == pytest.approx(np.linalg.norm(data[cell] - data[other]), rel=0.005)


def test_the_wheel_scrolls_the_page_until_a_map_is_clicked_or_ctrl_is_held(page, checked):
    def spread():
        page.mouse.move(0, 0)
        return where(picture(page), BLUE)[:, 1].std()

    def turn(pixels, click=False):
        page.mouse.move(*on_screen(page, checked.obsm["X_good"], [22, -13]))
        if click:
            page.mouse.down(), page.mouse.up()
        top = page.evaluate("scrollY")
        page.mouse.wheel(0, pixels)
        return top

    whole = spread()
    page.wait_for_function(f"() => scrollY < {turn(-100)} - 99")
    assert spread() == whole
    turn(-300, click=True)
    drawn(page)
    assert spread() > 1.5 * whole
    page.keyboard.down("Control")
    turn(5000)
    page.keyboard.up("Control")
    drawn(page)
    assert spread() == whole  # and no smaller


def test_the_other_map_follows_the_same_cells_and_what_is_chosen_comes_into_view(page, checked):
    """On `bad`, C lies far from its place on `good`."""
    start, middle = on_screen(page, checked.obsm["X_good"], [[34, 0], [14.5, 0]])
    before = where(picture(page), PURPLE).mean(axis=0)
    drag(page, [start, middle])
    assert where(picture(page), PURPLE).mean(axis=0) - before == pytest.approx(middle - start, abs=2)
    expect(page.locator("#pick")).to_be_hidden()
    for _ in range(4):
        page.get_by_role("button", name="Zoom in").first.click()
    assert colors_on(page, 0) == (PURPLE,)
    followed = picture(page, 1)
    assert where(followed, PURPLE).mean(axis=0) == pytest.approx([followed.width / 2] * 2, abs=0.1 * followed.width)
    named(page, "cycling").click()
    assert colors_on(page, 0) == colors_on(page, 1) == (RED,)


def test_colouring_by_a_gene_a_column_with_gaps_and_the_placement(page):
    is_b = where(picture(page), BLUE).mean(axis=0)
    page.select_option("#coloring", label="CD3E")
    assert where(picture(page), (253, 231, 37)).mean(axis=0) == pytest.approx(is_b, abs=3)
    page.select_option("#coloring", label="depth")
    assert page.locator(".legend:visible").inner_text().split() == ["depth", "0", "599", "no", "value"]
    page.select_option("#coloring", label="Placement overall")
    well, badly = (len(where(picture(page, place), (31, 95, 153))) for place in (0, 1))
    assert well > 1.5 * badly


def test_the_legend_picks_out_groups_and_stays_in_its_place(page):
    named(page, "A").scroll_into_view_if_needed()
    place = named(page, "A").bounding_box()
    named(page, "A").click()
    assert named(page, "A").bounding_box() == place
    assert colors_on(page, 0) == colors_on(page, 1) == (GREEN,)
    named(page, "B").click(modifiers=["Shift"])
    expect(page.locator("#selection-title")).to_have_text("300 cells selected")
    page.click("#clear-selection")
    assert colors_on(page, 0) == COLORS


def test_a_lasso_takes_what_is_shown_and_no_click_loses_it(page, checked):
    embedding = checked.obsm["X_good"]
    page.get_by_label("Show C", exact=True).uncheck()
    assert colors_on(page, 0) == colors_on(page, 1) == (RED, GREEN, BLUE)
    page.keyboard.down("Shift")
    drag(page, on_screen(page, embedding, [[16, 4], [38, 4], [38, -14], [16, -14]]))  # around B and C
    page.keyboard.up("Shift")
    page.click("#show-all")
    expect(page.locator(".make-up li")).to_have_text(["B150 · 100%"])
    assert colors_on(page, 1) == (BLUE,)
    for cell in (0, 300):
        page.mouse.click(*on_screen(page, embedding, embedding[cell]))
        expect(drawn(page).locator("#pick")).to_be_visible()
    page.get_by_role("button", name="Back to your 150 cells").click()
    assert saved_names(page) == list(checked.obs_names[450:600])


def test_after_back_dragging_does_what_the_menu_says_and_a_few_cells_are_outlined(page, checked):
    page.select_option("#drag", "lasso")
    page.goto("about:blank")
    page.go_back()
    expect(drawn(page).locator("#drag")).to_have_value("lasso")
    page.uncheck("#marks")
    assert len(where(picture(page), INK)) == 0
    drag(page, on_screen(page, checked.obsm["X_good"], [[23, -3], [28, -3], [28, -14], [23, -14]]))
    assert colors_on(page, 1) == (BLUE,)
    assert len(where(picture(page), INK)) > 5


def test_on_a_phone_one_finger_pans_or_lassoes_and_two_zoom(visit, file, checked):
    page = drawn(visit(file, **PHONE))
    session, embedding = page.context.new_cdp_session(page), checked.obsm["X_good"]

    def touch(*moments):
        for kind, fingers in zip(["Start", *["Move"] * (len(moments) - 1), "End"], [*moments, []], strict=True):
            points = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(fingers)]
            session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
            drawn(page)

    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    middle = on_screen(page, embedding, [22, -8])
    for part in (".stage", ".legend"):
        expect(page.locator(f"{part}:visible")).to_be_in_viewport(ratio=1)
    before = where(picture(page), BLUE)
    touch([middle], [middle - 20], [middle - 40])
    assert where(picture(page), BLUE).mean(axis=0) - before.mean(axis=0) == pytest.approx([-40, -40], abs=2)
    touch(*([middle - 40 - apart, middle - 40 + apart] for apart in (20, 30, 40)))
    assert np.ptp(where(picture(page), BLUE), axis=0) == pytest.approx(2 * np.ptp(before, axis=0), rel=0.1)
    assert page.evaluate("visualViewport.scale") == 1

    page.get_by_role("button", name="Reset").tap()
    page.select_option("#drag", "lasso")
    touch(*([corner] for corner in on_screen(page, embedding, AROUND_B)))
    expect(page.locator("#selection-title")).to_have_text("150 cells selected")
    page.get_by_role("button", name="bad", exact=True).tap()
    assert colors_on(page, 1) == (BLUE,)
    page.touchscreen.tap(*on_screen(page, checked.obsm["X_bad"], checked.obsm["X_bad"][0], 1))
    expect(page.locator("#pick-title")).to_contain_text("(cycling)")
    expect(page.locator("#answer")).to_be_in_viewport(ratio=0.99)


@pytest.mark.skipif(shutil.which("pdftoppm") is None, reason="Poppler is not on the PATH")
@pytest.mark.parametrize("device", [PHONE, {"java_script_enabled": False}])
def test_a_printout_has_both_maps_every_key_and_mark_and_no_buttons(visit, file, device, tmp_path):
    page = visit(file, **device)
    if device is PHONE:
        drawn(page)
    page.pdf(path=tmp_path / "page.pdf", format="A4")  # without backgrounds, as browsers print by default
    subprocess.run(["pdftoppm", "-r", "80", "-png", "-singlefile", "page.pdf", "first"], cwd=tmp_path, check=True)
    text = subprocess.run(["pdftotext", tmp_path / "page.pdf", "-"], capture_output=True, check=True).stdout.decode()
    assert not [word for word in ("Reset", "Save", "Copy", "Colour by", "Click", "Show") if word in text]
    image = Image.open(tmp_path / "first.png")
    assert len(where(image, YES)) > 200
    for half in (0, 1):
        assert (
            colors_in(image.crop((half * image.width // 2, 0, (half + 1) * image.width // 2, image.height))) == COLORS
        )
    lowest = [where(image, color)[:, 1].max() for color in COLORS]  # the key is one row, under the maps
    assert np.ptp(lowest) <= 1


def test_a_saved_picture_is_large_and_has_a_key_to_its_grey(page):
    named(page, "cycling").click()
    image = Image.open(saved(page, "Save image"))
    drawing, key = image.crop((0, 0, 2400, image.height)), image.crop((2400, 0, *image.size))
    assert image.height > 2400
    assert colors_in(drawing) == colors_in(key) == (RED,)
    assert np.ptp(where(drawing, RED), axis=0).min() > 700
    assert np.all(np.asarray(key.convert("RGB")) == UNSELECTED, axis=2).sum() >= 47**2


def test_a_verdicts_line_a_flag_and_a_click_on_an_island_lead_to_its_card(page, checked):
    page.locator("#verdict li", has_text="every contact").get_by_role("link").click()
    expect(page.locator("#selection-note")).to_contain_text("is false: its two sides touch on the map")
    assert colors_on(page, 0) == (BLUE, PURPLE)
    page.click("#clear-selection")
    page.mouse.click(*on_screen(page, checked.obsm["X_good"], checked.obsm["X_good"][600]))
    expect(page.locator("#selection-note")).to_contain_text("On good, island 4 (100 cells: C) is real")
    assert colors_on(page, 1) == (PURPLE,)
    page.click("#previous")
    expect(page.locator("#selection-title")).to_contain_text("Island 3")
    page.click("#clear-selection")
    assert len(where(picture(page, 0), FAULT)) < 20
    flags, box = where(picture(page, 1), FAULT), page.locator(".stage").nth(1).bounding_box()
    page.mouse.click(*flags[flags[:, 1] < flags[:, 1].min() + 25].mean(axis=0) + np.array([box["x"], box["y"]]))
    expect(page.locator("#selection-note")).to_contain_text("cells: A) is false")


def test_a_finding_shows_its_cells_and_its_card(page):
    findings = page.locator("#findings")
    findings.get_by_role("link", name="A, in 2 pieces").click()
    assert colors_on(page, 1) == (GREEN,)
    expect(page.locator("#answer")).to_be_in_viewport(ratio=1)
    findings.get_by_role("link", name="Loop 1").click()
    expect(page.locator(".legend:visible h3")).to_have_text("Angle on loop 1")
    assert saved_names(page) == [f"cell {number}" for number in range(300)]
    page.locator("#scores circle").first.click()
    expect(page.locator("#selection-note")).to_contain_text("“cycling” and “A” lie at")


def test_search_finds_types_colourings_and_cells_in_any_case_and_the_keyboard_is_enough(page):
    find(page, "nobody")
    expect(page.locator("#not-found")).to_be_visible()
    find(page, "cd3e")
    expect(page.locator(".legend:visible h3")).to_have_text("CD3E")
    find(page, " TWO")
    expect(page.locator(".legend:visible [aria-pressed=true]")).to_have_text("two350")
    find(page, "CYCL")
    assert colors_on(page, 0) == (RED,)
    find(page, "Cell 65")
    expect(page.locator("#pick-title")).to_have_text("cell 65 (cycling)")
    for key in ["Escape", *["Tab"] * 5, *["ArrowRight"] * 4, *"+++s"]:
        page.keyboard.press(key)
    expect(page.locator(".make-up li")).to_have_text(["C100 · 100%"])
    page.keyboard.press("Enter")
    expect(page.locator("#pick-title")).to_contain_text("(C)")


def test_text_stays_text_on_the_page_and_in_a_spreadsheet(visit, checked, tmp_path):
    risky = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "007", "1-2", "1e5", "'quoted"]
    plain = ['a "b", c', "two\nlines", "12", "AAAC-1", f"{HOSTILE[0]}!"]
    checked.obs_names = [*risky, *plain, *checked.obs_names[len(risky + plain) :]]
    checked.obs[HOSTILE[1]] = checked.obs["cell_type"].cat.rename_categories(HOSTILE)
    checked.var_names = HOSTILE[2:]
    checked.obsm[name := "<b>'map\""] = checked.obsm["X_bad"]
    options = {"bases": name, "groupby": HOSTILE[1], "color": HOSTILE[2], "title": HOSTILE[0], "use_rep": "X_pca"}
    page = drawn(visit(scgsne.pl.report(checked, tmp_path / "report.html", cell_names=True, **options).path))
    assert page.locator(".legend bdi").all_text_contents() == HOSTILE
    assert page.locator("#coloring option").all_text_contents()[:2] == HOSTILE[1:3]
    page.locator("#findings a", has_text="in 2 pieces").click()
    assert page.text_content("#selection-note").startswith(f"On {name}, “{HOSTILE[1]}” is in 2 pieces")
    page.locator(".legend button").first.click()
    assert saved_names(page)[: len(risky + plain)] == [f"'{text}" for text in risky] + plain
    find(page, plain[-1])
    expect(page.locator("#pick-title")).to_have_text(f"{plain[-1]} ({HOSTILE[0]})")
    assert (page.title(), page.locator("img").count(), page.locator("script").count()) == (HOSTILE[0], 0, 2)


def test_one_long_category_two_hundred_and_none_of_cells_without_names(visit, checked, tmp_path):
    checked.obs["long"] = "a name that is far too long for any map " * 3
    checked.obs["many"] = [None] * 100 + [f"type {number % 200}" for number in range(600)]
    checked.obs["none"], checked.obs["nan"] = pd.Categorical([None] * 700), np.nan
    options = {"bases": "good", "groupby": "long", "color": ["many", "none", "nan"], "use_rep": "X_pca"}
    page = drawn(visit(scgsne.pl.report(checked, tmp_path / "report.html", cell_names=False, **options).path))
    assert Image.open(saved(page, "Save image")).width > 2400 + 4 * 120 * 4  # no letter is under 4 units wide
    page.select_option("#coloring", label="many")
    expect(page.locator(".legend:visible button")).to_have_count(201)
    named(page, "no value").click()
    assert saved_names(page, "row") == [str(row) for row in range(100)]
    for name in ("none", "nan"):
        page.select_option("#coloring", label=name)
        expect(drawn(page).locator(".legend:visible")).to_contain_text("no value")


def test_in_a_notebooks_frame_it_searches_and_copies_the_methods_with_their_references(visit, checked, tmp_path):
    shown = scgsne.pl.report(checked, bases="good", use_rep="X_pca")._repr_html_()
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8><textarea></textarea>{shown}", "utf-8")
    page = visit(tmp_path / "notebook.html")
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name="Maps").click()
    expect(frame.locator("#maps")).to_have_attribute("aria-busy", "false")
    frame.locator("#find").fill("cycling")
    page.keyboard.press("Enter")
    expect(frame.locator("#selection-title")).to_have_text("300 cells selected")
    frame.get_by_role("button", name="Copy").click()
    page.press("textarea", "ControlOrMeta+v")
    pasted = page.input_value("textarea")
    assert pasted.startswith("The map good was supplied")
    assert pasted.strip().endswith("doi:10.1162/neco_a_01504")
