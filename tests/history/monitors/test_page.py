import re
import time
from dataclasses import replace
from urllib.parse import quote

import pytest

from tests.fixtures.boards import DAY, NOW, bad_morning, board, points, table, thousand
from tests.fixtures.browser import browser  # noqa: F401
from tests.history.test_page import HOSTILE
from weirline.history.monitors.board import Finding, Point
from weirline.history.monitors.page import anchor, page
from weirline.history.monitors.page_chart import chart
from weirline.history.rendering import POLICY

PHONE = {"width": 375, "height": 700}
WELL = table("raw.well", points(100))


def headline(shown, **more):
    return re.search("<h2>(.*?)</h2>", page(shown, "prod", **more))[1]


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ({}, "The data looks all right"),
        ({"tests": {"a": "fail"}}, "1 table needs attention"),
        ({"tests": {"a": "error"}}, "1 table needs attention"),
        ({"held_back": ""}, "1 table needs attention"),
        ({"failed": True}, "1 table needs attention"),
        ({"odd": ["stale"]}, "1 table needs attention"),
        ({"tests": {"a": "warn"}}, "Tests have warned"),
        ({"is_learning": True}, "Nothing looks wrong"),
    ],
)
def test_the_verdict_follows_the_worst_table(state, expected):
    assert headline(board(WELL, table("raw.other", **state))) == expected


def test_a_finding_counts_even_if_its_table_is_not_listed():
    finding = Finding("raw.gone", "stale", NOW - DAY, "It is late.", "shop")
    assert headline(board(WELL, findings=[finding])) == "1 table needs attention"


def test_with_nothing_to_go_by_the_verdict_does_not_say_that_all_is_well():
    assert headline(board()) == "Nothing is known yet"
    assert headline(board(table("a", is_learning=True))) == "It is too early to tell"
    assert headline(board(table("a", renewed=None))) == "It is too early to tell"


def test_a_verdict_over_some_of_the_tables_says_so():
    assert headline(board(WELL), is_partial=True).endswith("in the part that you may see")


@pytest.mark.parametrize(("watched", "warns"), [(None, 1), (NOW - 1801, 1), (NOW - 1800, 0)])
def test_it_warns_when_nothing_sends_the_alerts(watched, warns):
    assert page(board(WELL, watched=watched), "prod").count("sending no alerts") == warns


def test_causes_come_first_then_other_trouble_then_warnings():
    order = re.findall('id="table-(.*?)"', page(bad_morning(), "prod"))
    assert order[:6] == [
        *("raw.ad_spend", "raw.orders"),
        *("marts.customers", "marts.orders"),
        *("marts.daily_revenue", "marts.campaigns"),
    ]


def test_anchors_differ_and_need_no_quoting():
    anchors = {anchor(name) for name in ("a b", "a-b", "a-20-b", "a_b", "A_b", "é", HOSTILE)}
    assert len(anchors) == 7 and all(quote(each) == each for each in anchors)
    assert anchor("raw.orders") == "table-raw.orders"


def test_a_chart_has_its_band_where_one_is_known_and_ends_now():
    drawn = chart(
        [Point(0, 99, None, None, False), Point(1, 90, 80, 99, False), Point(2, 0, 70, 90, True)], 4
    )
    assert drawn.line == "M0 0 100 9 200 99"
    assert drawn.band == "M100 0 200 9 200 29 100 19z"
    assert drawn.odd == "M200 99h.01"


def test_a_single_empty_load_can_be_drawn():
    assert chart([Point(NOW, 0, None, None, False)], NOW).dot == "M0 49h.01"


@pytest.mark.slow
def test_a_thousand_tables_render_in_a_moment():
    shown, took = thousand(), []
    for _ in range(3):
        start = time.process_time()
        html = page(shown, "prod")
        took.append(time.process_time() - start)
    assert min(took) < 0.3 and len(html) < 3_000_000


@pytest.mark.slow
def test_it_fits_a_phone_and_text_stays_text(browser):  # noqa: F811
    names = [HOSTILE, "w" * 200] * 5
    finding = Finding(HOSTILE, "volume", NOW - DAY, HOSTILE, HOSTILE, names, names)
    texts = dict.fromkeys(["kind", "dag", "change", "held_back"], HOSTILE)
    hostile = table(HOSTILE, points(10**11), tests={HOSTILE: "fail", names[1]: "warn"}, **texts)
    ended = replace(finding, ended=NOW, ending=HOSTILE)
    tab = browser.new_page(viewport=PHONE, color_scheme="dark")
    asked = []
    tab.on("request", asked.append)
    shown = board(hostile, *bad_morning().tables, findings=[finding], over=[ended])
    tab.set_content(page(shown, HOSTILE))

    assert not tab.locator("#over .finding").is_visible()
    for summary in tab.locator("summary").all()[::-1]:
        summary.evaluate("summary => summary.parentNode.open = true")
    assert (asked, tab.locator("script, img").count()) == ([], 0)
    assert tab.get_attribute("meta[http-equiv]", "content") == POLICY
    assert tab.evaluate("document.documentElement.scrollWidth") == 375
    tab.locator("#findings h3 a").click()
    assert tab.inner_text(":target .held") == HOSTILE


@pytest.mark.slow
def test_a_link_reaches_a_table_that_is_folded_away(browser, tmp_path):  # noqa: F811
    shown, file = thousand(), tmp_path / "monitors.html"
    file.write_text(page(shown, "prod"))
    tab = browser.new_page(viewport=PHONE)
    tab.goto(file.as_uri())
    assert not tab.locator(".table").nth(700).is_visible()

    tab = browser.new_page(viewport=PHONE)
    tab.goto(f"{file.as_uri()}#{anchor(shown.tables[700].table)}")
    assert tab.inner_text(":target h3").strip() == shown.tables[700].table
    assert 0 <= tab.locator(":target").bounding_box()["y"] < PHONE["height"] / 2


@pytest.mark.slow
def test_in_airflows_wide_frame_a_phone_gets_one_narrow_column(browser):  # noqa: F811
    tab = browser.new_page(viewport=PHONE, screen=PHONE)
    tab.set_content('<iframe style="width: 1006px"></iframe>')
    tab.frames[1].set_content(page(bad_morning(), "prod"))
    assert tab.frames[1].evaluate("document.body.scrollWidth") <= 375 - 64  # beside Airflow's menu
