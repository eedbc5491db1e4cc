import pytest

from tests.copies.site import Site
from tests.fixtures import databases

PEOPLE = (
    "create table people (id int primary key, name varchar(40))",
    "insert into people values (1, 'Ada'), (2, 'Bo'), (3, 'Cy')",
)


def _site(warehouse, server):
    (source := server.new_database()).run(*PEOPLE)
    return Site(warehouse, source)


@pytest.fixture(params=databases.KINDS)
def each(request, warehouse):
    return _site(warehouse, request.getfixturevalue(f"{request.param}_server"))


@pytest.fixture
def site(warehouse, postgres_server):
    return _site(warehouse, postgres_server)
