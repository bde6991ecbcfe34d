import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.inspection.page.survey import CRACKS, MARKUP_NAME, OPTIONS, run_inspect, save_sample

LAPTOP = {"viewport": {"width": 1366, "height": 700}}


@pytest.fixture(scope="session")
def survey(tmp_path_factory):
    """A directory with in/ and masks/."""
    directory = tmp_path_factory.mktemp("survey")
    save_sample(directory, MARKUP_NAME, CRACKS)
    save_sample(directory, "a/narrow", [(20, 280, 100, 3)], (300, 200))
    save_sample(directory, "plain", [], (120, 90))
    return directory


@pytest.fixture(scope="session")
def report_path(survey):
    return run_inspect(survey, survey / "report", *OPTIONS)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def open_page(browser):
    """A function that opens a file offline. Script errors and failed requests fail the test."""
    contexts, errors = [], []

    def open_file(path, init_script="", **options):
        contexts.append(context := browser.new_context(offline=True, **LAPTOP | options))
        context.add_init_script(init_script)
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith("http") and errors.append(request)
        )
        page.goto(path.as_uri())
        if options.get("java_script_enabled", True):
            page.wait_for_selector("#viewer img")
        return page

    yield open_file
    for context in contexts:
        context.close()
    assert not errors
