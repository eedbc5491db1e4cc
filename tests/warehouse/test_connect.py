import os
import signal
import ssl
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import redshift_connector

from weirline.errors import WeirlineError
from weirline.local.redshift import logins
from weirline.warehouse.conflicts import retry_conflicts
from weirline.warehouse.connect import connect, is_conflict, message
from weirline.warehouse.login import credentials


@pytest.fixture
def db(module_warehouse):
    module_warehouse.query("drop table if exists t")
    module_warehouse.query("create table t as select 0 as n")
    return module_warehouse


@pytest.fixture
def where(module_warehouse):
    return module_warehouse.deployment.warehouse


def log_in(where, user, password, **options):
    place = {"host": where.host, "port": where.port, "database": where.database}
    return redshift_connector.connect(user=user, password=password, **place, **options)


def test_the_role_logs_in_as_its_own_user_who_is_no_admin(db, where):
    login = credentials(where)
    assert timedelta(minutes=55) < login.expires - datetime.now(UTC) <= timedelta(hours=1)
    assert login.password not in repr(login)
    me = db.query("select usename, usesuper from pg_user where usename = current_user")
    assert me == [(where.user, False)]


def test_a_temporary_password_expires_and_is_one_users(where, monkeypatch):
    login = credentials(where)
    with pytest.raises(redshift_connector.Error, match="password authentication failed"):
        log_in(where, "admin", login.password)
    monkeypatch.setattr(logins, "time", SimpleNamespace(time=lambda: time.time() + 3601))
    with pytest.raises(redshift_connector.Error, match="token has expired"):
        log_in(where, login.user, login.password)


def test_tls_is_required_and_verified(where, monkeypatch):
    login = credentials(where)
    with pytest.raises(redshift_connector.Error, match="requires SSL"):
        log_in(where, login.user, login.password, ssl=False)
    monkeypatch.setenv("SSL_CERT_FILE", ssl.get_default_verify_paths().openssl_cafile)
    with pytest.raises(WeirlineError, match="certificate verify failed"):
        connect(where)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"identifier": "gone"}, "no credentials for gone"),
        ({"kind": "cluster"}, "ClusterNotFound"),
        ({"database": "gone"}, 'database "gone" does not exist'),
    ],
)
def test_a_failed_login_names_its_cause(where, change, cause):
    with pytest.raises(WeirlineError, match=cause):
        connect(where.model_copy(update=change))


def test_a_conflict_is_retried_from_the_start_and_no_other_error_is(db, where):
    errors = []

    @retry_conflicts
    def add(column):
        with connect(where) as connection:
            cursor = connection.cursor().execute("select n from t")
            if not errors:
                db.query("update t set n = n + 10")
            try:
                cursor.execute(f"update t set {column} = n + 1")
            except redshift_connector.Error as error:
                errors.append(error)
                raise
            connection.commit()

    add("n")
    assert db.query("select n from t") == [(11,)]
    assert message(errors[0]).startswith("1023: Serializable isolation violation")
    with pytest.raises(redshift_connector.Error):
        add("missing")
    assert [is_conflict(error) for error in errors] == [True, False]


def test_the_snapshot_is_taken_at_the_first_query_and_not_at_lock(db, where):
    db.query("drop table if exists other")
    db.query("create table other (n int)")
    with connect(where) as connection:
        cursor = connection.cursor().execute("lock other")
        db.query("update t set n = 1")
        assert cursor.execute("select n from t").fetchone() == [1]
        db.query("update t set n = 2")
        assert cursor.execute("select n + 0 from t").fetchone() == [1]


@pytest.mark.parametrize(("when", "kept"), [("before", 0), ("after", 1)])
def test_a_connection_can_be_cut_on_either_side_of_a_commit(db, where, when, kept):
    from tests.fixtures.commits import cut

    connection = connect(where)
    with cut(when, db.instance.postgres, where.database, "public.t") as happened:
        connection.cursor().execute("insert into t values (1)")
        with pytest.raises((redshift_connector.Error, OSError)):
            connection.commit()
    assert happened.is_set()
    assert db.query("select count(*) from t where n = 1") == [(kept,)]


def test_the_warehouse_comes_back_with_its_data_after_its_server_is_killed(db, where):
    postgres = db.instance.postgres
    os.kill(postgres.pid, signal.SIGKILL)
    while postgres.pid:
        time.sleep(0.01)
    with connect(where) as connection:
        assert connection.cursor().execute("select n from t").fetchone() == [0]
