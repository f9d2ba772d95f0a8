"""Drawing and selecting in Firefox, by Mozilla's client: Playwright drives only its own build."""

import shutil

import pytest

from .browsing import AROUND_B, BLUE, COLORS, GREEN, TWO_FRAMES, colors_in, opened, within

marionette = pytest.importorskip("marionette_driver.marionette")
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
pytestmark = [pytest.mark.subprocess, pytest.mark.skipif(FIREFOX is None, reason="Firefox is not on the PATH")]
OFFLINE = {"network.dns.disabled": True, "network.proxy.type": 0}  # the client turns the background services off


@pytest.fixture
def firefox(tmp_path):
    options = {"headless": True, "prefs": OFFLINE, "workspace": str(tmp_path), "gecko_log": str(tmp_path / "log")}
    client = marionette.Marionette(bin=FIREFOX, app="fxdesktop", port=0, **options)
    try:
        client.start_session()
        client.timeout.implicit = 30
        yield client
    finally:
        client.cleanup()


def test_firefox_draws_and_selects(firefox, file, checked):
    def colors_on(place):
        firefox.execute_async_script(f"const [done] = arguments; {TWO_FRAMES}")
        stage = firefox.find_elements("css selector", ".stage")[place]
        return colors_in(opened(firefox.screenshot(stage, format="binary")))

    firefox.navigate(file.as_uri())
    firefox.find_element("css selector", '#maps[aria-busy="false"]')
    assert colors_on(0) == colors_on(1) == COLORS
    firefox.find_element("css selector", '.legend button[value="1"]').click()
    assert colors_on(1) == (GREEN,)

    firefox.find_element("css selector", '#drag [value="lasso"]').click()
    script = "arguments[0].scrollIntoView(); return arguments[0].getBoundingClientRect().toJSON()"
    box = firefox.execute_script(script, [firefox.find_element("css selector", ".stage")])
    first, *others = within(box, checked.obsm["X_good"], AROUND_B).astype(int).tolist()
    mouse = firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"}).pointer_move(*first).pointer_down()
    for corner in others:
        mouse.pointer_move(*corner)
    mouse.pointer_up().perform()
    assert firefox.find_element("id", "selection-title").text == "150 cells selected"
    assert colors_on(1) == (BLUE,)
