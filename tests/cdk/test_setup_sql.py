import pytest

from weirline.cdk.setup_sql import MAX_STATEMENTS, statements
from weirline.errors import BadInput

PROCEDURE = "create procedure p() as $$ begin raise info 'a;b'; end; $$ language plpgsql"
WANTED = ["create group analysts", "comment on schema dbt is 'é; -- kept'", PROCEDURE]
TEXT = f"-- Who reads; who writes\n{WANTED[0]}; /* ; */\n\n{WANTED[1]};;\n{PROCEDURE}\n-- The end\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_is_split_into_its_statements_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "w.sql").write_text(TEXT, encoding=encoding, newline=newline)
    assert statements(tmp_path, "w.sql") == WANTED


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("select 1; create user a PASSWORD 'Marker-1'", "Statement 2 .* holds a secret"),
        ("begin; select 1; commit", "each one commits by itself"),
        ("select 1;" * (MAX_STATEMENTS + 1), "runs up to"),
        (None, "is no file"),
    ],
    ids=["password", "transaction", "many", "missing"],
)
def test_what_cannot_run_is_refused_before_the_deploy(tmp_path, text, advice):
    if text:
        (tmp_path / "w.sql").write_text(text)
    with pytest.raises(BadInput, match=advice) as refusal:
        statements(tmp_path, "w.sql")
    assert "Marker" not in str(refusal.value)
