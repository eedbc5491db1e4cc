"""A value that is excluded, hashed or forgotten is in no version of any object, and in no log."""

import io

import boto3
import openpyxl
import pytest

from tests.copies.site import forget, holding
from tests.sources.conftest import TABLE, site_of
from weirline.config import LoadOptions, Source
from weirline.errors import BadInput
from weirline.operate import erasure
from weirline.sources import function, prefix
from weirline.sources.personal import hash_key
from weirline.sources.personal.hiding import Hiding

pytestmark = pytest.mark.slow

USERS = (
    "create table users (id int primary key, name varchar(40), email varchar(40), password text)",
    "insert into users values (1, 'Ada', 'ada@planted', 'pw-planted')",
    "insert into users values (2, 'Bo', 'bo@planted', 'x')",
)
HIDDEN = {"exclude": ["users.password"], "hash": ["*.email"]}


@pytest.fixture
def files(warehouse, tmp_path):
    return site_of(warehouse, tmp_path)


@pytest.fixture
def found(warehouse, capsys):
    def places(*planted):
        said = capsys.readouterr()
        in_log = [text for text in planted if text in said.out + said.err]
        return holding(warehouse.bucket, *planted) + in_log

    return places


def fetch(warehouse, files, id, rows, **hiding):
    call = function.FetchCall(
        "dag/task", id, "1", LoadOptions(key=("id",)), hiding=Hiding(**hiding)
    )
    return function.load(call, lambda cursor: rows, files.log(), warehouse.deployment.warehouse)


def test_a_copy_never_has_what_is_hidden(each, found):
    each.source.run(*USERS, "create table mails as select 7 as id, email from users where id = 1")
    each.settings |= HIDDEN
    each.copy()
    each.source.run("update users set email = 'new@planted' where id = 2")
    assert each.copy() == {"users": (0, 1, 0)}
    assert found("planted") == [] and "password" not in each.types("users")
    hashed = hash_key.current().of("ada@planted")
    assert each.rows("users", "id, email")[0][1] == each.rows("mails", "id, email")[0][1] == hashed


def test_hiding_later_cleans_a_copy_with_its_deleted_rows(site, found):
    site.source.run(*USERS)
    site.settings["keep_deleted"] = True
    site.copy()
    site.source.run("delete from users where id = 1")
    site.copy()
    assert found("pw-planted")
    site.settings |= HIDDEN
    site.copy()
    erasure.finish_cleaning(site.warehouse.bucket)
    assert found("planted") == [] and "password" not in site.types("users")
    assert site.rows("users", "id, email")[0] == (1, hash_key.current().of("ada@planted"))


def test_a_hidden_column_that_is_renamed_stops_its_table(site, found):
    site.source.run(*USERS, "alter table users rename password to secret")
    site.settings |= HIDDEN
    done = site.run()
    assert done.tables == ["raw_app.people"] and "`exclude` has users.password" in done.problems[0]
    assert found("planted") == []


def test_a_forgotten_row_stays_out_of_a_copy(site, found):
    site.source.run(*USERS)
    site.settings |= {"hash": ["users.email"], "keep_deleted": True}
    site.copy()
    site.source.run("update users set name = 'Ada L', password = 'y' where id = 1")
    site.copy()
    assert site.forget("users", email="ada@planted").rows == 1
    for sql in (
        "update users set email = 'other', password = 'pw-planted' where id = 1",
        "insert into users values (3, 'Ada', 'ada@planted', 'pw-planted')",
        "alter table users add more int",
    ):
        site.source.run(sql)
        site.copy()
        assert site.rows("users") == [(2, "Bo")]
    assert found("pw-planted", "ada@", "Ada L", hash_key.current().of("ada@planted")) == []
    assert site.copy(check=True) == {}


def test_a_forgotten_row_leaves_every_file_and_no_load_brings_it_back(files, found):
    book = openpyxl.Workbook()
    for row in (("ID", "E-mail", "Paid"), (1, "ada@planted", 2.5), (3, "cy", 3)):
        book.active.append(row)
    book.save(saved := io.BytesIO())
    first = "Id;E-mail;Paid\n1;earlier@planted;1,50\n2;bo;1.000,25"
    files.load(first, key="id")
    files.load(saved.getvalue(), name="b.xlsx", key="id")
    files.load("id,e-mail\n1,ada@planted\n9,wrong", name="c.csv", key="id")
    files.land("refused ada@planted")
    with files.opened() as load:
        load.undo(3)
        right = files.rows()[1:]
        done = forget(load, {"E-mail": "ada@planted"})
    assert (done.rows, done.files, files.rows()) == (1, 3, right)
    assert found("planted", "PK\x03\x04") == []
    for body, name in ((first, "a.csv"), ("id,e-mail\n7,ada@planted\n1,x@planted", "d.csv")):
        files.run(request := files.land(body, name=name, key="id"))
        erasure.after_a_load(files.log(), request.id)
    with files.opened() as load:
        load.rebuild()
    assert files.rows() == right and found("planted") == []


def test_a_value_is_matched_as_the_warehouse_would(files):
    files.load('n,day,name\n"1,000.50",13/02/2024,a\n2.00,14/02/2024,b\n2.00,15/02/2024,c')
    with files.opened() as load:
        for where in ({"n": "1000.504"}, {"day": "planted"}, {"nam": "a"}):
            with pytest.raises(BadInput, match=r"cannot hold the value that|Did you mean name"):
                forget(load, where)
        assert forget(load, {"n": "1000.5"}).rows == 1
        assert forget(load, {"n": "2", "day": "2024-02-14"}).rows == 1
        load.rebuild()
    assert files.rows("name") == [("c",)]


def test_a_function_hides_columns_also_in_what_it_gave_before(warehouse, files, found):
    rows = [{"id": 1, "Phone": 491234567, "password": "pw-planted"}]
    fetch(warehouse, files, "one", rows)
    later = [{"id": 2, "Phone": 491234567, "password": "pw-planted\0"}]
    fetch(warehouse, files, "two", later, exclude=["password"], hash=["Phone"])
    erasure.finish_cleaning(warehouse.bucket)
    assert files.rows() == [(id, hash_key.current().of("491234567")) for id in (1, 2)]
    assert found("planted", "491234567") == []
    with pytest.raises(BadInput, match="has hashes in phone"):
        fetch(warehouse, files, "three", rows, exclude=["password"])


def test_a_misspelt_name_lets_no_column_through(warehouse, files, found):
    with pytest.raises(BadInput, match="no column pasword to exclude or hash, but has password"):
        fetch(warehouse, files, "one", [{"id": 1, "password": "planted"}], exclude=["pasword"])
    assert found("planted") == []


def test_a_prefix_lands_nothing_hidden_or_forgotten(warehouse, files, found):
    s3, theirs = boto3.client("s3"), f"{warehouse.bucket}-theirs"
    source = Source(files=f"s3://{theirs}/", table=TABLE, exclude=["password"])
    s3.create_bucket(Bucket=theirs)

    def follow(name):
        body = "name,password\nada-planted,pw-planted\nbo,pw-planted"
        s3.put_object(Bucket=theirs, Key=name, Body=body)
        assert prefix.follow(source, files.log(), warehouse.deployment.warehouse).refused == []

    follow("1.csv")
    with files.opened() as load:
        forget(load, {"name": "ada-planted"})
    follow("2.csv")
    assert files.rows("name") == [("bo",), ("bo",)] and found("planted") == []


@pytest.mark.parametrize("is_later", [False, True])
@pytest.mark.parametrize(
    ("header", "how", "exclude"),
    [("", {"header_line": 0}, "column_2"), ("id,Salary,Salary %\n", {}, "salary")],
)
def test_just_the_column_that_is_meant_is_excluded(
    warehouse, files, found, header, how, exclude, is_later
):
    s3, theirs = boto3.client("s3"), f"{warehouse.bucket}-theirs"
    s3.create_bucket(Bucket=theirs)
    for n in (1, 2):
        hidden = [] if is_later and n == 1 else [exclude]
        source = Source(files=f"s3://{theirs}/", table=TABLE, exclude=hidden, **how)
        s3.put_object(Bucket=theirs, Key=f"{n}.csv", Body=f"{header}{n},planted,{n}0\n")
        assert prefix.follow(source, files.log(), warehouse.deployment.warehouse).refused == []
    erasure.finish_cleaning(warehouse.bucket)
    with files.opened() as load:
        load.rebuild()
    assert [row[:2] for row in files.rows()] == [(1, 10), (2, 20)] and found("planted") == []


def test_hiding_later_loses_no_row_that_was_added_by_hand(warehouse, files):
    fetch(warehouse, files, "one", [{"id": 1, "email": "a", "password": "b"}])
    files.query(f"insert into {TABLE} values (2, 'c', 'd')")
    for hiding, said in (
        ({"hash": ["email"]}, "1 more row than its loads"),
        ({"exclude": ["pasword"]}, "Did you mean"),
    ):
        with pytest.raises(BadInput, match=said):
            fetch(warehouse, files, "two", [], **hiding)
    fetch(warehouse, files, "two", [], exclude=["password"])
    assert files.rows() == [(1, "a"), (2, "c")]


def test_a_key_that_two_people_share_erases_only_one(files):
    files.load("id,name\n1,cy", key="id")
    files.load("id,name\n2,ada\n2,bo")
    with files.opened() as load:
        forget(load, {"name": "ada"})
        load.rebuild()
    assert files.rows() == [(1, "cy"), (2, "bo")]


def test_a_person_whom_the_source_has_deleted_loses_every_version(site, found):
    site.source.run(*USERS)
    for sql in (
        "select",
        "update users set email = 'new' where id = 1",
        "delete from users where id = 1",
    ):
        site.source.run(sql)
        site.copy()
    assert site.forget("users", email="new").rows == 0
    assert found("ada@planted") == []


def test_a_date_is_forgotten_though_its_column_was_made_text(warehouse, files, found):
    call = function.FetchCall("dag/task", "one", "1", LoadOptions(dates="day-first"))
    rows = [{"born": "01/02/2024", "name": "planted"}, {"born": "03/04/2024", "name": "bo"}]
    function.load(call, lambda cursor: rows, files.log(), warehouse.deployment.warehouse)
    files.load("born,name\nunknown,cy", text="born")
    with files.opened() as load:
        assert forget(load, {"born": "2024-02-01"}).rows == 1
        load.rebuild()
    assert files.rows("name") == [("bo",), ("cy",)] and found("planted") == []


def test_a_row_that_a_keyed_load_replaced_goes_too_and_an_undone_one_bans_no_key(files, found):
    files.load("id,name\n1,old-planted")
    files.load("id,name\n1,ada-planted", key="id")
    files.load("id,name,extra\n2,ada-planted,x\n3,cy,planted", key="id", name="bad.csv")
    with files.opened() as load:
        load.undo(3)
        forget(load, {"name": "ada-planted"})
        forget(load, {"extra": "planted"})
        load.rebuild()
    files.load("id,name\n2,bo", key="id")
    assert files.rows() == [(2, "bo")] and found("planted") == []


def test_a_cleaned_file_that_comes_again_is_not_new_and_a_second_header_is_not_plain(
    warehouse, files, found
):
    s3, theirs = boto3.client("s3"), f"{warehouse.bucket}-theirs"
    source = Source(files=f"s3://{theirs}/", table=TABLE, key=["id"], hash=["phone"])
    s3.create_bucket(Bucket=theirs)

    def follow():
        return prefix.follow(source, files.log(), warehouse.deployment.warehouse)

    s3.put_object(Bucket=theirs, Key="a.csv", Body=(body := "id,Phone\n1,planted"))
    assert follow().files == 1
    place = {"Bucket": theirs, "Key": "a.csv"}
    place["UploadId"] = s3.create_multipart_upload(**place)["UploadId"]
    part = {"ETag": s3.upload_part(**place, PartNumber=1, Body=body)["ETag"], "PartNumber": 1}
    s3.complete_multipart_upload(**place, MultipartUpload={"Parts": [part]})
    s3.put_object(Bucket=theirs, Key="b.csv", Body="id,Phone #\n2,planted")
    done = follow()
    assert done.files == 0 and "would be phone_2" in done.refused[0] and found("planted") == []


def test_what_is_forgotten_or_hidden_is_followed_through_a_rename(site, found):
    site.source.run(*USERS)
    site.settings["hash"] = ["users.email"]
    site.copy()
    site.source.run("alter table users rename name to title")
    site.copy()
    site.forget("users", id="1")
    site.source.run(
        "alter table users rename id to old_id", "alter table users add id int default 1"
    )
    site.copy()
    assert site.rows("users", "old_id, title") == [(2, "Bo")]
    site.source.run("alter table users rename email to old", "alter table users add email text")
    assert "email is now old, which is not hidden" in site.run().problems[0]
    site.settings["hash"] += ["users.old"]
    site.source.run("alter table users drop constraint users_pkey")
    assert "they would come back" in site.run().problems[0]
    assert found("planted") == [] and "users" in site.copy(accept=["users"])


def test_a_whole_number_has_one_hash(warehouse, files):
    for id, phone in enumerate((5551234, 5551234.0, "5551234")):
        fetch(warehouse, files, str(id), [{"id": id, "phone": phone}], hash=["phone"])
    assert files.rows("phone") == [(hash_key.current().of("5551234"),)] * 3


def test_a_lost_key_is_not_made_anew(warehouse):
    hash_key.current()
    name = f"{warehouse.deployment.secrets_prefix}/hash-key"
    boto3.client("secretsmanager").delete_secret(SecretId=name, ForceDeleteWithoutRecovery=True)
    hash_key._key_of.cache_clear()
    with pytest.raises(BadInput, match="was deleted or changed"):
        hash_key.current()
