import gzip
import threading
from datetime import datetime

import pytest

from tests.quotes.bodies import error, latest
from weirline.config import Quotes
from weirline.errors import WeirlineError
from weirline.quotes import response
from weirline.quotes.coinmarketcap import KEY_HEADER, CallRefused, Client

KEY = "marker-key-0123456789"


@pytest.fixture
def waits():
    return []


@pytest.fixture
def client(api, waits):
    return Client.of(Quotes(api_url=api.url), f" {KEY}\r\n", sleep=waits.append)


def test_it_asks_v3_by_id_with_the_key_in_a_header_only(api, client):
    api.replies = [latest()]
    assert client.latest([1, 1027], "EUR").body == latest()
    (request,) = api.requests
    assert request.path == "/v3/cryptocurrency/quotes/latest"
    assert request.query == {"id": "1,1027", "convert": "EUR", "skip_invalid": "true"}
    assert request.headers[KEY_HEADER] == KEY
    assert KEY not in repr(client)


def test_without_a_key_it_takes_the_keyless_route(api):
    api.replies = [latest()]
    Client.of(Quotes(api_url=api.url), " ").latest([1], "USD")
    assert api.requests[0].path == "/public-api/v3/cryptocurrency/quotes/latest"
    assert KEY_HEADER not in api.requests[0].headers


def test_history_asks_for_whole_intervals_and_sets_the_count(api, client):
    api.replies = [latest()]
    client.history([1], "USD", datetime(2026, 3, 1), 12, "5m")
    query = api.requests[0].query
    assert (query["time_start"], query["time_end"], query["count"]) == (
        "2026-03-01T00:00:00Z",
        "2026-03-01T00:59:59Z",
        "12",
    )


@pytest.mark.parametrize(
    ("reply", "fix"),
    [
        ((400, error(400)), "weirline.toml"),
        ((401, error(1001)), "weirline secret API_KEY"),
        ((200, error("1001")), "weirline secret API_KEY"),
        ((402, error(1004)), "renew"),
        ((403, error(1006)), "plan does not include"),
        ((429, error(1009)), "credits are spent"),
        ((429, error("1010")), "credits are spent"),
        ((404, b"<html>Not found</html>"), "api_url"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_no_retry_can_help_is_refused_at_once_with_the_fix(api, client, waits, reply, fix):
    api.replies = [reply]
    with pytest.raises(CallRefused, match=fix):
        client.latest([1], "USD")
    assert (len(api.requests), waits) == (1, [])


def test_a_rate_limit_or_a_server_fault_is_tried_again_after_a_wait(api, client, waits):
    api.replies = [(429, error(1008), {"Retry-After": "7"}), (502, b"<html>"), latest()]
    assert client.latest([1], "USD").body == latest()
    assert waits == [7, 2]


def test_no_wait_outlasts_the_minute_and_the_tries_end(api, client, waits):
    api.replies = [(429, error(1011), {"Retry-After": "86400"}), (429, error(1022))]
    with pytest.raises(WeirlineError, match="1022") as failure:
        client.latest([1], "USD")
    assert not isinstance(failure.value, CallRefused)
    assert len(waits) == 2 and all(0 < wait <= 61 for wait in waits)


def test_a_server_that_is_down_is_named(waits):
    with pytest.raises(WeirlineError, match=r"127\.0\.0\.1:1 could not be reached"):
        Client.of(Quotes(), KEY, sleep=waits.append).latest([1], "USD")
    assert len(waits) == 2


@pytest.mark.parametrize("reply", [latest()[:50], (200, latest()[:50], {"Content-Length": 999})])
def test_a_cut_off_body_may_have_been_billed_so_it_is_left_to_the_task_to_retry(api, client, reply):
    api.replies = [reply]
    with pytest.raises(WeirlineError, match="cut off") as failure:
        client.latest([1], "USD")
    assert not isinstance(failure.value, CallRefused)
    assert len(api.requests) == 1


def test_a_firewalls_page_is_not_taken_for_a_wrong_key(api, client):
    api.replies = [(403, b"<html>Request blocked</html>")]
    with pytest.raises(WeirlineError, match=r"403.*HTML page") as failure:
        client.latest([1], "USD")
    assert not isinstance(failure.value, CallRefused)


def test_ids_that_the_api_calls_invalid_are_left_out_and_the_rest_asked_again(api, client):
    api.replies = [(400, error(400, 'Invalid values for "id": "77,78"')), latest()]
    assert client.latest([1, 7, 77, 78], "USD").body == latest()
    assert api.requests[1].query["id"] == "1,7"
    api.replies = [(400, error(400, 'Invalid value for "id": "77"'))]
    assert client.latest([77], "USD") is None


def test_a_redirect_is_not_followed(api, client):
    api.replies = [(302, b"", {"Location": f"{api.url}/elsewhere"}), latest()]
    with pytest.raises(CallRefused, match="redirect"):
        client.latest([1], "USD")
    assert len(api.requests) == 1


def test_an_echoed_key_reaches_no_message_and_no_kept_body(api, client):
    kept = []
    client.set_aside = kept.append
    api.replies = [(401, error(1001, f"The key {KEY} is invalid"))]
    with pytest.raises(CallRefused, match=r"The key \*\*\* is invalid"):
        client.latest([1], "USD")
    assert kept == [error(1001, "The key *** is invalid")]


def test_a_key_that_no_header_can_carry_is_refused_without_being_shown(api):
    with pytest.raises(CallRefused, match="characters") as failure:
        Client(api.url, f"{KEY}\nx").latest([1], "USD")
    assert KEY not in str(failure.value) and not api.requests


def test_the_size_limit_counts_the_body_unpacked(api, client):
    packed = {"Content-Encoding": "gzip"}
    api.replies = [(200, gzip.compress(latest()), packed)]
    assert client.latest([1], "USD").body == latest()
    api.replies = [(200, gzip.compress(b" " * (response.MAX_BYTES + 1), 1), packed)]
    with pytest.raises(CallRefused, match="32 MB"):
        client.latest([1], "USD")


@pytest.mark.parametrize("trickle", [b"", b" "], ids=["silent", "trickling"])
def test_a_response_that_never_ends_times_out(api, client, trickle):
    over = threading.Event()

    def endless(handler):
        handler.send_response(200)
        handler.end_headers()
        while not over.wait(0.02):
            handler.wfile.write(trickle)

    api.replies, client.timeout = [endless], 0.3
    with pytest.raises(WeirlineError, match="timed out"):
        client.latest([1], "USD")
    over.set()


def test_calls_past_the_minutes_limit_wait(api, client, waits):
    api.replies, client.per_minute = [latest()], 3
    for _ in range(3):
        client.latest([1], "USD")
    assert waits == []
    client.latest([1], "USD")
    assert len(waits) == 1 and 0 < waits[0] <= 61
