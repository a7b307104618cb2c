import shutil

import pytest
from playwright.sync_api import sync_playwright

from helpers.environment import skip_unless
from helpers.results import SPECIAL_NAMES

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    skip_unless(chromium, "chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, full_report, tmp_path):
    """The report alone in a directory, offline. Any error, dialog or request fails the test."""
    url = shutil.copy(full_report, tmp_path / "shared copy.html").as_uri()
    page = browser.new_page(offline=True, viewport={"width": 1280, "height": 900})
    events, requests = [], []
    for event_name in ("console", "pageerror", "dialog"):
        page.on(event_name, lambda event: events.append(event))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url)
    yield page
    page.close()
    assert (events, requests) == ([], [url])


def find_section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def get_column(table, number):
    return table.locator(f"tbody td:nth-child({number})").all_text_contents()


def test_names_that_look_like_markup_stay_text(page):
    assert get_column(find_section(page, "Samples"), 1) == SPECIAL_NAMES
    assert page.locator("script").count() == 1
    assert page.locator("img").count() == 0


def test_tables_sort_numbers_by_value_and_across_hidden_rows(page):
    taxa = find_section(page, "What was found")
    heading = taxa.get_by_role("button", name="Reads")
    heading.click()
    heading.click()
    preview = get_column(taxa, 4)
    taxa.get_by_role("button", name="Show all").click()
    reads = [int(text.replace(",", "")) for text in get_column(taxa, 4)]
    assert reads == sorted(reads)
    assert reads[0] < 1000 < reads[-1]
    assert len(preview) == 12 < len(reads)
    assert preview == get_column(taxa, 4)[:12]


def test_search_finds_a_row_that_was_hidden(page):
    taxa = find_section(page, "What was found")
    assert "Aliidae" not in get_column(taxa, 1)
    taxa.get_by_role("searchbox").fill("aliid")
    assert get_column(taxa, 1) == ["Aliidae"]


@pytest.mark.parametrize(("width", "font"), [(1280, "Arial"), (400, "DejaVu Sans")])
def test_nothing_overflows_the_window_or_a_figure(page, width, font):
    page.eval_on_selector_all(
        "svg", "(all, f) => all.forEach((e) => (e.style.fontFamily = f))", font
    )
    page.set_viewport_size({"width": width, "height": 900})
    page.evaluate("document.querySelectorAll('details').forEach((item) => (item.open = true))")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    clipped = page.evaluate(
        """[...document.querySelectorAll('svg text')].filter((text) => {
            const [own, all] = [text, text.ownerSVGElement].map((e) => e.getBoundingClientRect());
            return text.textContent && (own.left < all.left - 1 || own.right > all.right + 1
                || own.top < all.top - 1 || own.bottom > all.bottom + 1);
        }).map((text) => text.textContent)"""
    )
    assert clipped == []
