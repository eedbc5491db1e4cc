"""What load, backfill and coins do before they need a stack."""

import json

import pytest

from tests.quotes.bodies import coin, error, latest


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (error(1002, "API key missing."), "error 1002: API key missing"),
        (latest(coin(price=None)), "no quote with"),
        (b"", "empty"),
        (None, "No such file"),
    ],
    ids=["an error", "no price", "empty", "missing"],
)
def test_a_bad_file_is_named_before_anything_is_landed(cli, tmp_path, body, cause):
    (tmp_path / "weirline.toml").write_text('name = "trial"\n[quotes]')
    (tmp_path / "good.json").write_bytes(latest())
    if body is not None:
        (tmp_path / "bad.json").write_bytes(body)
    status, out, err = cli("load", "good.json", "bad.json", "--json")
    assert (status, out) == (2, "") and "bad.json cannot be loaded" in err and cause in err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["load"], "Name the files"),
        (["load", "."], "not a regular file"),
        (["load", "a.csv", "--key", "id"], "--table raw_data.orders"),
        (["load", "a.csv", "--table", "a.b.c"], "SCHEMA.TABLE"),
        (["load", "a.csv", "--table", "weirline.loads"], "other than weirline"),
        (["load", "a.csv", "--table", "orders"], "a.csv does not exist"),
        (["backfill", "--from", "last week", "--to", "2026-03-01"], "not a date"),
        (["backfill", "--from", "2026-03-01", "--to", "9999-12-31"], "not a date"),
        (["backfill", "--from", "2026-03-02", "--to", "2026-03-01"], "before --to"),
        (["backfill", "--from", "2199-01-01", "--to", "2199-01-02"], "in the past"),
        (["coins", " "], "Give a symbol"),
        (["coins", "BTC", "--env", "lokal"], "Did you mean local"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_call_is_refused(cli, tmp_path, arguments, cause):
    (tmp_path / "weirline.toml").write_text('name = "trial"\n[quotes]')
    status, _, err = cli(*arguments)
    assert status == 2 and cause in err


def test_coins_finds_ids_even_while_weirline_toml_holds_a_symbol(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("WEIRLINE_CMC_URL")
    monkeypatch.setattr("weirline.quotes.coinmarketcap.HOST", "http://127.0.0.1:1")
    (tmp_path / "weirline.toml").write_text('name = "trial"\n[quotes]\ncoins = ["SOL"]\n')
    status, out, err = cli("coins", " sol ", "--json")
    assert (status, json.loads(out)[0]["id"]) == (0, 5426) and "simulated" in err
    _, out, err = cli("coins", "sim12", "--json")
    assert [one["id"] for one in json.loads(out)][:2] == [12, 120] and "50 of 111" in err
