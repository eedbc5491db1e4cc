"""The report of a real warehouse, read through the Data API and opened in a browser."""

import math
from datetime import timedelta

import boto3
import pytest

from tests.dbt_project.project import quote
from weirline.errors import BadInput
from weirline.quotes import report, schedule
from weirline.quotes.market import Market
from weirline.quotes.report import terminal
from weirline.sources.cron_times import utc_now

MARKUP = """<b>比特币</b><script>document.title='x'</script> {{ 7*7 }} %s "' """ + "W" * 120
PHONE = {"width": 360, "height": 740}


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    (tmp_path / "weirline.toml").write_text('name = "shop"\n[quotes]\ncoins = [1, 2, 3, 99]\n')
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def look(browser, root):
    """Write the report and open it offline on a phone, which it must fit and ask nothing of."""
    context = browser.new_context(viewport=PHONE, offline=True)

    def look(*coins):
        page, asked = context.new_page(), []
        page.on("request", lambda request: asked.append(request.url))
        address = report.write(root / "report.html", coins).as_uri()
        page.goto(address)
        assert asked == [address]
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        return page

    yield look
    context.close()


def store_key(warehouse):
    name = f"{warehouse.deployment.secrets_prefix}/variables/API_KEY"
    boto3.client("secretsmanager").create_secret(Name=name, SecretString="a-key")


def test_with_no_table_or_no_row_it_says_how_to_get_quotes(project, look):
    assert "weirline run bitcoin-price" in look().inner_text("section")
    assert terminal.chart() == "No quotes yet."

    project.load()
    project.dbt("run", "quote")
    page = look()
    assert "No quotes yet" in page.inner_text("section")
    assert "no API key" in page.inner_text("#credits")


def test_it_shows_prices_candles_gaps_freshness_and_credits(project, look, monkeypatch):
    hour = utc_now().replace(minute=0, second=0, microsecond=0) - timedelta(hours=1)
    project.load(
        *(
            quote(price=100 + step, source="simulated")._replace(
                last_updated=hour - timedelta(minutes=5 * step)
            )
            for step in range(36)
            if step not in (20, 21)
        ),
        *(quote(step, 5.3e-22 * (2 + math.sin(step)), coin=2, name=MARKUP) for step in (0, 5)),
        quote(0, 7.3e26, coin=3, name=None, percent_change_24h=2.7e18),
    )
    project.dbt("run", "quote")
    store_key(project.warehouse)
    with Market(limit=500) as market:
        market.used = 123
        monkeypatch.setenv("WEIRLINE_CMC_URL", market.url)
        early = look()
    assert early.locator(".coin svg").count() == 3
    assert "weirline run quote-marts" in early.inner_text(".coin")
    assert early.inner_text("#credits b") == "123"
    # The list of gaps does not wait for the marts, so it agrees with the chart.
    assert early.inner_text("#gap-count b") == "1" == str(early.locator(".hole").count())
    boxes = [cell.bounding_box() for cell in early.locator("#gaps td").all()]
    assert max(box["x"] + box["width"] for box in boxes) <= PHONE["width"]

    project.marts()
    page = look()
    first, second, third = page.locator(".coin").all()
    assert page.is_visible("#simulated")
    assert [coin.locator(".tag").count() for coin in (first, second, third)] == [1, 0, 0]
    assert page.locator(".price").all_inner_texts() == ["100.00", "5.5177e-22", "7.3000e26"]
    assert (first.locator(".line").count(), first.locator(".hole").count()) == (2, 1)
    assert first.locator("svg").nth(1).locator(".bar").count() == 4
    assert "open 112.00, high 112.00, low 101.00, close 101.00" in first.text_content()
    assert second.locator("h2 bdi").first.inner_text() == MARKUP
    assert page.locator("script, h2 b").count() == 0
    assert page.locator("#gaps td").all_inner_texts()[1:3] == ["15 min", "2"]
    assert "3 series older than 15 min" in page.inner_text("#freshness")
    assert "coin 99." in page.inner_text("#unquoted")
    assert "unknown" in page.inner_text("#credits")  # the API is down, and the rest still shows
    assert terminal.chart().startswith("Coin: 100.00 USD, simulated\n")


def test_a_weekend_off_is_no_gap_in_the_list_the_chart_or_the_model(project, look, root):
    cron = "*/5 * * * 1-5"
    (root / "weirline.toml").write_text(f'name = "shop"\n[quotes]\nschedule = "{cron}"')
    friday_ends = 3 * 1440 + 720
    project.load(*(quote(friday_ends + at, percent_change_24h=1.0) for at in (-5, 2880, 2895)))
    project.dbt("run", "+fct_gap", env=schedule.dbt_variables(cron))
    page = look()
    assert project.rows("fct_gap", "missing_quotes") == [(2,)]
    assert page.locator("#gaps td").all_inner_texts()[1:3] == ["15 min", "2"]
    assert page.locator(".hole").count() == 1
    assert "in 24 h" in page.inner_text(".coin header")


def test_five_thousand_coins_and_a_year_of_quotes_make_a_small_page(project, look, root):
    year = (quote(-60 * hours, 100 + hours % 9) for hours in range(1, 400 * 24))
    project.load(*year, *(quote(coin=coin, market_cap=float(coin)) for coin in range(1, 5001)))
    project.dbt("run", "+fct_candle_daily", "+fct_gap")

    page = look()
    assert (root / "report.html").stat().st_size < 2_000_000
    assert page.locator("#series tr").count() == 1 + 5000
    charted = page.locator(".coin h2 small").all_inner_texts()
    assert charted == [f"SYM #{coin}" for coin in (99, 3, 2, 1, *range(5000, 4992, -1))]
    assert page.locator(".coin").nth(3).locator(".bar").count() == 72 + 366
    assert page.locator("#gaps tr").count() == 1 + 20
    assert not page.is_visible("#simulated")

    assert look(77).locator(".coin h2 small").all_inner_texts() == ["SYM #77"]
    with pytest.raises(BadInput, match="no quote of coin 6000"):
        look(6000)
    with pytest.raises(BadInput, match="at most 50 coins"):
        look(*range(1, 52))


def test_a_wrong_path_or_a_project_without_quotes_is_refused(root):
    with pytest.raises(BadInput, match="folder that exists"):
        report.write(root / "nowhere/report.html")
    (root / "weirline.toml").write_text('name = "shop"\n')
    with pytest.raises(BadInput, match=r"no \[quotes\]"):
        report.write(root / "report.html")
