import random

import pytest

from tests.fixtures.browser import browser  # noqa: F401
from tests.history.conftest import node
from weirline.history import page, timing
from weirline.history.reader import Reader

HOSTILE = '</pre><script>document.title="run"</script><img src="http://127.0.0.1:1/x">'


def test_the_critical_path_is_the_longest_chain_and_goes_through_gates():
    nodes = [
        node("a", 0, 1),
        node("wide", 0, 5),
        node("unique_a", 1, 3, ["a"], kind="test"),
        node("b", 4, 2, ["a"]),
        node("late_test", 5, 0.5, ["a"], kind="test"),
    ]
    assert [each.name for each in timing.critical_path(nodes)] == ["a", "unique_a", "b"]


def test_one_slow_build_is_no_trend():
    assert timing.Trend((1, 1, 1, 1, 9, 1)).sentence is None
    assert "usually takes 1.0 s" in timing.Trend((1, 1, 1, 1, 1, 9)).sentence
    assert timing.Trend((0.1, 0.1, 0.5, 0.5)).sentence is None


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
def test_a_thousand_models_fit_a_phone_and_text_stays_text(store, bucket, browser):  # noqa: F811
    broken = node(HOSTILE, 3, 0.5, state="error", message=HOSTILE, sql=HOSTILE)
    store(HOSTILE, [*scheduled(1000), broken], error=HOSTILE)
    tab = browser.new_page(viewport={"width": 375, "height": 700}, color_scheme="dark")
    asked = []
    tab.on("request", asked.append)
    tab.set_content(page.page(Reader(bucket), "shop", HOSTILE))

    assert (tab.title(), asked, tab.locator("script, img").count()) == (f"shop: {HOSTILE}", [], 0)
    assert tab.evaluate("document.documentElement.scrollWidth") == 375
    assert tab.evaluate("document.documentElement.scrollHeight") < 5000
    assert "More threads would shorten it" in tab.inner_text("body")
    assert tab.locator(".lane").count() == 4
    assert not tab.locator("pre.sql").first.is_visible()
    tab.locator("section.failed a").click()
    assert tab.locator("pre.sql").first.inner_text() == HOSTILE
