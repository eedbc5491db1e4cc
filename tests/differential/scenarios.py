"""From a seed: a project, and runs of it between which things change and in which things fail."""

import copy
import random
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial

from tests.differential.macros import GRANTEES, HOOKS
from tests.differential.models import DAYS, KINDS, SETTINGS, SOURCE, TERMS, Model
from tests.differential.projects import CLOCKS, END, PEEK, START, Project

ALWAYS = 99
WAYS = OPERATOR, GROUP, PER_TASK = "operator", "group", "per-task"


@dataclass
class Run:
    project: Project
    change: str = "the first run"
    sql: list[str] = field(default_factory=list)  # changes to the sources, made before it
    step: int = 1  # a var
    env: dict[str, str] = field(default_factory=lambda: {"STEP": "1"})
    select: str | None = None
    selector: str | None = None  # for weirline's side alone
    full_refresh: bool = False
    threads: int = 1
    through: str = OPERATOR  # one of WAYS
    dag: str = "main"  # which of two DAGs makes it
    # For how many tries each fault is set.
    faults: dict[str, int] = field(default_factory=dict)

    @property
    def vars(self):
        return f"{{step: {self.step}, cutoff: 2025-06-{self.step:02}}}"

    @property
    def tries(self):
        """One retry of a failure that nothing will mend shows as much as two."""
        return 3 if 2 in self.faults.values() else 2

    def __str__(self):
        return f"by {self.through}: {self.change}; faults, with the tries they last: {self.faults}"

    def faults_in(self, number):
        return [name for name, tries in self.faults.items() if tries >= number]


def scenario(seed, today, *, runs=None, changes=None, through=None, kinds=tuple(KINDS)):
    """`changes` narrows what may happen between runs, to SOURCE_CHANGES say."""
    draw = random.Random(seed)
    drawn = draw.choices(WAYS, [5, 3, 2])[0]  # A task for each model costs the most.
    project = _project(draw, today, kinds, most=3 if drawn == PER_TASK else 4)
    _add_habits(project, random.Random(-seed))
    made = [Run(project, sql=sources(today), threads=draw.choice([1, 4]))]
    runs = runs or (2 if project.clock else draw.choice([1, 2]))
    while len(made) < runs:
        run = replace(copy.deepcopy(made[-1]), sql=[], select=None, full_refresh=False)
        chosen = draw.sample(changes or CHANGES, draw.choice([0, 1, 1, 2, 2]))
        if project.clock and draw.random() < 0.7:  # an edit would hide a parse that was kept
            chosen = [change for change in chosen if change in SOURCE_CHANGES]
        for change in chosen:
            change(run, draw)
        run.change = ", ".join(change.__name__ for change in chosen) or "no change"
        made.append(run)
    for run in made:
        possible = run.project.faults()
        count = min(len(possible), draw.choice([0, 1, 1, 1, 2]))
        run.faults = {
            name: draw.choice([1, 1, 1, 2, ALWAYS]) for name in draw.sample(possible, count)
        }
        run.faults |= {PEEK: 1} if run.project.can_peek else {}
    for run in made:
        send(run, through or drawn)
    return made


def send(run, through):
    """Have `run` go that way, and take out what the manual says that way does unlike dbt."""
    project = run.project
    # A group with no task is refused.
    has_tasks = any(model.kind != "ephemeral" and not model.switch for model in project.models)
    run.through = through if has_tasks else OPERATOR
    if run.through != PER_TASK:
        return
    project.audits = project.peeks = False  # Each task has its own selection and invocation.
    # Each task runs the end hooks, so one that always fails would hold back the later tasks.
    for hook in (START, END):
        if run.faults.get(hook) == ALWAYS:
            run.faults[hook] = 1


def _now_and_then(draw, chance, *values):
    return draw.choice(values) if draw.random() < chance else None


def _project(draw, today, kinds, most):
    now_and_then = partial(_now_and_then, draw)
    project = Project(
        today,
        kinds=kinds,
        own_table=now_and_then(0.15, "redshift", "redshift", "default"),
        seed=now_and_then(0.2, [1, 2]),
        snapshot=now_and_then(0.15, "check", "timestamp"),
        package=now_and_then(0.2, 10),
        clock=now_and_then(0.3, *((way, place) for way in CLOCKS for place in ("alias", "meta"))),
        end=now_and_then(0.3, "check", "results"),
    )
    for _ in range(draw.randint(2, most)):
        _add_model(project, draw)
    appending = [model.name for model in project.models if model.kind == "append"]
    project.start = now_and_then(0.6, *appending) if appending else now_and_then(0.15, "check")
    return project


def _add_habits(project, draw):
    project.audits, project.grants_at_end, project.peeks, project.names_schemas, silences = (
        draw.random() < 0.2 for _ in range(5)
    )
    project.audits &= not (project.start or project.end)  # A hook that fails may restart the run.
    for model in project.models:
        model.clears = not model.unit_test and draw.random() < 0.4
    project.flags = {"warn_error_options": {"silence": ["Deprecations"]}} if silences else {}


def _add_model(project, draw):
    # Whatever reads a model that is switched off would not parse.
    known = [SOURCE, *(model.name for model in project.models if not model.switch)]
    known += ["fixed"] * bool(project.seed) + ["shared"] * bool(project.package)
    known += ["history"] * bool(project.snapshot)
    kind = draw.choice([*project.kinds, *(k for k in project.kinds if k in ("table", "append"))])
    parents = draw.sample(known, min(len(known), draw.choice([1, 1, 2])))
    number = max((int(model.name[1:]) for model in project.models), default=0) + 1
    switches = ["var('step') % 2 == 0", "env_var('STEP') == '1'"]
    project.models.append(
        Model(
            f"m{number}",
            kind,
            [SOURCE] if kind == "microbatch" else parents,
            term=draw.choice(TERMS),
            setting=draw.choice(SETTINGS),
            hook=draw.choice(["pre_hook", "post_hook"]),
            test=draw.choice([None] * 5 + ["unique", "warn", "singular", "singular"]),
            switch=draw.choice([None] * 12 + switches) if project.models else None,
            schema=None if kind == "append" else draw.choice([None] * 6 + ["other"]),
            jinja=_now_and_then(draw, 0.3, *HOOKS),
            contract=_now_and_then(draw, 0.15, "bigint"),
            unit_test=_now_and_then(draw, 0.12, "passes", "passes", "passes", "fails"),
            grants=_now_and_then(draw, 0.25, ["analyst"], [*GRANTEES]),
            description=_now_and_then(draw, 0.25, "It's a model."),
        )
    )


def sources(today):
    rows = ", ".join(
        f"({ago}, '{today - timedelta(ago)} 12:00', {ago}, '2024-01-01')" for ago in range(DAYS + 1)
    )
    return [
        "create schema raw_data",
        "create table raw_data.faults (name varchar)",
        "create table raw_data.built (name varchar)",
        "create table raw_data.audit (id varchar)",
        "create table raw_data.events (id int, happened timestamp, n int, changed timestamp)",
        f"insert into raw_data.events values {rows}",
    ]


def insert_row(run, draw):
    day = run.project.today - timedelta(draw.randint(0, DAYS))
    run.sql.append(
        f"insert into raw_data.events select max(id) + 1, '{day} 06:00'::timestamp, 7, "
        "max(changed) from raw_data.events"
    )


def update_row(run, draw):
    run.sql.append(
        "update raw_data.events set n = n + 100, changed = dateadd(day, 1, changed) "
        f"where id = {draw.randint(0, DAYS)}"
    )


def delete_row(run, draw):
    run.sql.append(f"delete from raw_data.events where id = {draw.randint(1, DAYS)}")


def edit_model(run, draw):
    draw.choice(run.project.models).constant += 1000


def add_model(run, draw):
    _add_model(run.project, draw)


def remove_model(run, draw):
    if len(run.project.models) > 1:
        run.project.models.pop()


def change_materialization(run, draw):
    model = draw.choice(run.project.models)
    if model.name != run.project.start:
        plain = ("table", "view", "late", "own", "ephemeral", "keyed")
        model.kind = draw.choice([kind for kind in plain if kind in run.project.kinds])


def edit_white_space(run, draw):
    draw.choice(run.project.models).spaces += 1


def edit_meta(run, draw):
    draw.choice(run.project.models).bonus += 10_000


def edit_grants(run, draw):
    model = draw.choice(run.project.models)
    others = [each for each in (None, [], ["analyst"], ["auditor"]) if each != model.grants]
    model.grants = draw.choice(others)


def edit_description(run, draw):
    model = draw.choice(run.project.models)
    model.description = f"{model.description or 'New.'} More."


def edit_contract(run, draw):
    """It is made, then broken, then given up."""
    model = draw.choice(run.project.models)
    model.contract = {None: "bigint", "bigint": "integer", "integer": None}[model.contract]


def edit_macro_package_or_seed(run, draw):
    if run.project.package:
        run.project.package += 10
    elif run.project.seed:
        run.project.seed.append(draw.randint(3, 9))
    else:
        run.project.own_step += 1


def change_var(run, draw):
    run.step += 1


def change_env(run, draw):
    name = draw.choice(["STEP", "SOMETIMES"])
    run.env[name] = str(int(run.env.get(name, 1)) + 1)


def select_some(run, draw):
    run.select = "m1+"  # it is never switched off
    if run.project.models[0].kind == "ephemeral":  # weirline refuses to do nothing
        run.select = None


def refresh_fully(run, draw):
    run.full_refresh = True


SOURCE_CHANGES = (insert_row, update_row, delete_row)
EDITS = (
    *(edit_model, add_model, remove_model, change_materialization, edit_macro_package_or_seed),
    *(edit_white_space, edit_meta, edit_grants, edit_description, edit_contract),
)
CHANGES = (
    *SOURCE_CHANGES,
    *EDITS,
    *(change_var, change_env, select_some, refresh_fully),
)
