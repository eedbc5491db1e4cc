"""Rounds of writes to a source. A model of its tables, which no query feeds, judges each copy."""

import itertools
import random
import threading
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field

from tests.copies.kinds import KINDS, NULL, OWN_TYPES, Value
from tests.copies.site import spelt

KEYS = {"number": ["id"], "two": ["id", "part"], "text": ["code"], "none": []}
MAX_TABLES = 4
BY_HAND = ("delete from {} where id % 2 = 0", "update {} set id = id + 1000", "drop table {}")


@dataclass
class Table:
    key: list[str]
    types: dict[str, str] = field(default_factory=dict)
    rows: list[dict[str, Value]] = field(default_factory=list)

    def contents(self):
        return Counter(
            spelt(
                {name.lower(): row.get(name, NULL).held for name in self.types},
                [name.lower() for name in self.types if row.get(name, NULL).is_altered],
            )
            for row in self.rows
        )


class Application:
    """Each transaction also counts itself in the table `clock`, which so names each state."""

    def __init__(self, source, seed):
        self.source, self.draw, self.kinds = source, random.Random(seed), KINDS[source.kind]
        self.tables, self.numbers, self.states = {}, itertools.count(1), {}
        self.done = Counter()
        source.run(*OWN_TYPES[source.kind], "create table clock (id int primary key, n int)")
        source.run("insert into clock values (1, 0)")
        self.connection = source.connect()

    def send(self, sql):
        self.connection.cursor().execute(sql)

    def begin(self, writes):
        self.send("begin")
        for _ in range(writes):
            name = self.draw.choice(sorted(self.tables))
            write = self.draw.choice([self.insert] * 3 + [self.update, self.delete, self.rekey])
            (write if self.tables[name].rows else self.insert)(name, self.tables[name])
        self.send(f"update clock set n = {(number := next(self.numbers))}")
        self.states[number] = deepcopy(self.tables)

    def commit(self, writes):
        self.begin(writes)
        self.send("commit")

    def identity(self, id):
        return {
            "id": Value(str(id), id),
            "part": Value("1", 1),
            "code": Value(f"'k{id}'", f"k{id}"),
        }

    def value(self, type):
        return NULL if self.draw.random() < 0.15 else self.draw.choice(self.kinds[type])

    def insert(self, name, table):
        row = self.identity(next(self.numbers))
        row |= {
            column: self.value(type) for column, type in table.types.items() if column not in row
        }
        if table.rows and not table.key and self.draw.random() < 0.5:
            row = {column: self.draw.choice(table.rows[-1:]).get(column, NULL) for column in row}
        columns, values = ", ".join(f'"{c}"' for c in row), ", ".join(v.sql for v in row.values())
        self.send(f"insert into {name} ({columns}) values ({values})")
        table.rows.append(row)

    def update(self, name, table, changes=None):
        id = self.draw.choice(table.rows)["id"]
        column = self.draw.choice(list(table.types)[3:])
        changes = changes or {column: self.value(table.types[column])}
        listed = ", ".join(f'"{column}" = {value.sql}' for column, value in changes.items())
        self.send(f"update {name} set {listed} where id = {id.sql}")
        table.rows = [row | changes if row["id"] == id else row for row in table.rows]

    def rekey(self, name, table):
        self.update(name, table, self.identity(next(self.numbers)))

    def delete(self, name, table):
        id = self.draw.choice(table.rows)["id"]
        self.send(f"delete from {name} where id = {id.sql}")
        table.rows = [row for row in table.rows if row["id"] != id]

    def create(self):
        name, table = f"t{next(self.numbers)}", Table(KEYS[self.draw.choice(sorted(KEYS))])
        table.types = {"id": "int", "part": "int", "code": "varchar(20)"}
        table.types |= {
            f"C{next(self.numbers)}": t for t in self.draw.sample(sorted(self.kinds), 7)
        }
        parts = [f'"{column}" {type}' for column, type in table.types.items()]
        parts += [f"primary key ({', '.join(table.key)})"] * bool(table.key)
        self.send(f"create table {name} ({', '.join(parts)})")
        self.tables[name] = table

    def alter(self):
        name = self.draw.choice(sorted(self.tables))
        table, new = self.tables[name], f"C{next(self.numbers)}"
        column = self.draw.choice(list(table.types)[3:])
        how = self.draw.choice(
            ["add", "add", "drop", "rename", "retype", "swap", "truncate", "create"]
        )
        if how == "create" and len(self.tables) < MAX_TABLES:
            self.create()
        elif how == "drop" and len(table.types) > 4:
            self.send(f'alter table {name} drop column "{column}"')
            del table.types[column]
            table.rows = [{c: v for c, v in row.items() if c != column} for row in table.rows]
        elif how == "rename":
            self.send(f'alter table {name} rename column "{column}" to "{new}"')
            table.types[new] = table.types.pop(column)
            table.rows = [{new if c == column else c: v for c, v in r.items()} for r in table.rows]
        elif how == "swap":
            self.send(f'alter table {name} add column "{new}" {table.types[column]}')
            self.send(f'update {name} set "{new}" = "{column}"')
            self.send(f'alter table {name} drop column "{column}"')
            self.send(f'alter table {name} rename column "{new}" to "{column}"')
        elif how == "retype":
            table.types["id"] = type = self.draw.choice(["int", "bigint", "numeric(12, 0)"])
            is_postgres = self.source.kind == "postgres"
            self.send(
                f"alter table {name} {'alter id type' if is_postgres else 'modify id'} {type}"
            )
        elif how == "truncate":
            self.send(f"truncate table {name}")
            table.rows = []
        else:
            how, table.types[new] = "add", self.draw.choice(sorted(self.kinds))
            self.send(f'alter table {name} add column "{new}" {table.types[new]}')
        self.done[how] += 1


def play(site, seed, rounds):
    """Return what was wrong in the first round that went wrong, and what the rounds did."""
    app = Application(site.source, seed)
    draw = random.Random(seed)
    site.settings |= {"may_be_empty": ["*"], "keep_deleted": seed % 3 == 0}
    live = "_deleted_at is null" if site.settings["keep_deleted"] else "true"
    with app.connection:
        app.create(), app.create()
        for number in range(1, rounds + 1):
            if is_altered := draw.random() < 0.35:
                app.alter()
            app.commit(draw.choice([0, 1, 3, 12]))
            first, way = max(app.states), draw.choice(["quiet", "late", "concurrent", "concurrent"])
            app.done[way] += 1
            if number > 1 and draw.random() < 0.2:
                app.done[_disturb(site, draw.choice(sorted(app.tables)), draw)] += 1
            # A change of columns may cost the deleted rows something, which must be accepted.
            _copy(site, app, way, ["*"] * (is_altered and site.settings["keep_deleted"]))
            _, shown = site.rows("clock", "id, n")[0]
            if shown < first or (way != "concurrent" and shown != first):
                return [f"Round {number} shows the state {shown}, and began at {first}"], app.done
            for name, table in app.states[shown].items():
                found, right = site.contents(name, live), table.contents()
                if found != right:
                    lacks, has = (str(list(each))[:700] for each in (right - found, found - right))
                    return [f"Round {number}: {name} lacks {lacks}", f"and has {has}"], app.done
    return [], app.done


def _copy(site, app, way, accept):
    over = threading.Event()

    def keep_writing():
        for _ in range(12):
            if not over.wait(0.02):
                app.commit(1)

    writer = threading.Thread(target=keep_writing)
    if way == "late":
        app.begin(3)
    elif way == "concurrent":
        writer.start()
    try:
        site.copy(accept=accept)
    finally:
        over.set()
        if way == "concurrent":
            writer.join()
    app.send("commit")


def _disturb(site, name, draw):
    """Do to a copy what the hashes in the landing cannot show."""
    if not site.types(name):
        return "nothing"
    how = draw.choice(["by hand", "by hand", "undo", "rebuild"])
    if how == "by hand":
        site.warehouse.query(draw.choice(BY_HAND).format(f"raw_app.{name}"))
        return how
    loads = [number for number, entry in site.log(name).backwards() if entry.copied.hashes]
    with site.opened(name) as load:
        load.undo(loads[0]) if how == "undo" and len(loads) > 1 else load.rebuild()
    return how
