import random
import re

import pytest

from tests.fixtures.browser import browser  # noqa: F401
from tests.history.conftest import node

HOSTILE = '</pre><script>document.title="run"</script><img src="http://127.0.0.1:1/x">'


def scheduled(count, seed=1):
    """Models as dbt would run them on four threads."""
    draw, free, nodes = random.Random(seed), [0.0] * 4, []
    for number in range(count):
        parents = draw.sample(nodes, min(len(nodes), 2))
        thread = free.index(min(free))
        at = max([free[thread], *(each.ended - node("").started for each in parents)])
        seconds = round(draw.expovariate(1), 3)
        free[thread] = at + seconds
        more = {"thread": f"Thread-{thread}", "rows": draw.randrange(10**7)}
        name = f"int_shopify__order_lines_aggregated_{number}"
        nodes.append(node(name, at, seconds, [each.name for each in parents], **more))
    return nodes


@pytest.mark.slow
def test_a_thousand_models_fit_a_phone_and_text_stays_text(store, page_of, browser):  # noqa: F811
    broken = node(HOSTILE, 3, 0.5, state="error", message=HOSTILE, sql=HOSTILE)
    store(HOSTILE, [*scheduled(1000), broken], error=HOSTILE)
    tab = browser.new_page(viewport={"width": 375, "height": 700}, color_scheme="dark")
    asked = []
    tab.on("request", asked.append)
    tab.set_content(page_of(HOSTILE))

    assert (tab.title(), asked, tab.locator("script, img").count()) == (f"shop: {HOSTILE}", [], 0)
    assert tab.evaluate("document.documentElement.scrollWidth") == 375
    assert tab.evaluate("document.documentElement.scrollHeight") < 5000
    assert "raise threads" in tab.inner_text("body")
    assert tab.locator(".lane").count() == 4
    assert not tab.locator("pre.sql").first.is_visible()
    tab.locator("section.failed a").click()
    assert tab.locator("pre.sql").first.inner_text() == HOSTILE


def test_a_skipped_or_unchanged_model_has_its_reason_in_its_row(store, page_of):
    reasons = {"skipped": "Not run, since a did not pass.", "unchanged": "All is the same."}
    store("r", [node(s, state=s, reason=why, started=None) for s, why in reasons.items()])
    rows = re.findall(r"(?s)<summary>(.*?)</summary>", page_of("r"))
    for state, why in reasons.items():
        assert [row for row in rows if f">{state}<" in row and why in row]


@pytest.mark.slow
def test_in_airflows_wide_frame_a_phone_gets_one_narrow_column(store, page_of, browser):  # noqa: F811
    store("r", scheduled(5))
    phone = {"width": 375, "height": 700}
    tab = browser.new_page(viewport=phone, screen=phone)
    tab.set_content('<iframe style="width: 1006px"></iframe>')
    tab.frames[1].set_content(page_of("r"))
    assert tab.frames[1].evaluate("document.body.scrollWidth") <= 375 - 64  # beside Airflow's menu
