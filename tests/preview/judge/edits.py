"""Draw a project, and then edits of it. An edit changes the project in place."""

from tests.differential.macros import GRANTEES
from tests.preview.judge.projects import (
    HAVE_ROWS,
    HOOKS,
    KINDS,
    SEED,
    SOURCE,
    TERMS,
    Model,
    Project,
)

MODELS = 7  # to begin with


def draw_project(rng):
    project = Project(seed={id: rng.randrange(100) for id in range(1, 9)})
    for _ in range(MODELS):
        add_model(rng, project)
    project.snapshotted = rng.choice(project.models).name
    return project


def draw_edit(rng, project):
    """Make one to three edits, and return their names."""
    edits = rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=rng.choice([1, 1, 1, 2, 3]))
    edits.sort(key=lambda edit: edit is not reader_by_name)  # It goes by what is built now.
    # A broken model sometimes stays so, and the next preview meets it on both sides.
    if any(model.is_broken or model.fails_on_id for model in project.models) and rng.random() < 0.6:
        edits.insert(0, mend)
    for edit in edits:
        edit(rng, project)
    return [edit.__name__ for edit in edits]


def draw_load(rng, first_id):
    """Four new rows of the source, and new values in some of the old."""
    rows = (f"({id}, 'row {id}', {rng.randrange(100)})" for id in range(first_id, first_id + 4))
    return [
        f"update raw_data.events set n = n + 1 where id % 5 = {rng.randrange(5)}",
        f"insert into raw_data.events values {', '.join(rows)}",
    ]


def add_model(rng, project):
    project.models_made += 1
    model = Model(f"m{project.models_made}", rng.choice([*KINDS, "table"]), [])
    model.parents, model.joins = _parents(rng, project.models), rng.random() < 0.5
    model.term, model.least = rng.choice(list(TERMS)), rng.randrange(4)
    model.hook = rng.choice([None, None, *HOOKS])
    model.pii, model.is_tested = rng.random() < 0.2, rng.random() < 0.4
    project.models.append(model)


def remove_model(rng, project):
    needed = {parent for model in project.models for parent in model.parents}
    needed |= {project.snapshotted, project.read_by_name}
    leaves = [model for model in project.models if model.name not in needed]
    if leaves and len(project.models) >= MODELS:
        project.models.remove(rng.choice(leaves))


def parents(rng, project):
    at = rng.randrange(len(project.models))
    project.models[at].parents = _parents(rng, project.models[:at])


def formula(rng, project):
    model = rng.choice(project.models)
    model.factor, model.term = rng.randint(1, 3), rng.choice(list(TERMS))


def row_filter(rng, project):
    model = rng.choice(project.models)
    model.least = _another(rng, range(5), model.least)


def column(rng, project):
    model = rng.choice(project.models)
    model.has_extra_column = not model.has_extra_column


def space_in_a_string(rng, project):
    model = rng.choice(project.models)
    model.gap = _another(rng, [" ", "  ", "\t", "\n"], model.gap)


def space_in_code(rng, project):
    model = rng.choice(project.models)
    model.indent = _another(rng, ["", "\n    ", "/* a; b */ ", "-- it's\n"], model.indent)


def column_meta(rng, project):
    model = rng.choice(project.models)
    model.pii = not model.pii


def seed_meta(rng, project):
    project.weight = _another(rng, range(9), project.weight)


def description_and_test(rng, project):
    model = rng.choice(project.models)
    model.description, model.is_tested = f"Version {rng.random()}", not model.is_tested


def materialization(rng, project):
    model = rng.choice(_movable(project))
    model.kind = _another(rng, KINDS, model.kind)


def place(rng, project):
    model = rng.choice(_movable(project))
    _toggle(model, *rng.choice([("alias", f"{model.name}_moved"), ("schema", "other")]))


def grants(rng, project):
    model = rng.choice(project.models)
    model.config["grants"] = {"select": rng.sample(GRANTEES, rng.randint(0, 2))}


def macro(rng, project):
    project.bonus = _another(rng, range(9), project.bonus)


def var(rng, project):
    project.step = _another(rng, range(1, 9), project.step)


def var_of_a_dag(rng, project):
    project.given_step = rng.randrange(1, 9) if project.given_step is None else None


def env_var(rng, project):
    project.rate = _another(rng, range(9), project.rate)


def seed_row(rng, project):
    id = rng.randint(2, 12)
    if id in project.seed and rng.random() < 0.3:
        del project.seed[id]
    else:
        project.seed[id] = rng.randrange(150)


def hook(rng, project):
    model = rng.choice(
        [each for each in project.models if each.kind in HAVE_ROWS] or project.models
    )
    model.hook, model.hooked_id = rng.choice([None, *HOOKS]), rng.randint(1, 8)


def macro_of_a_hook(rng, project):
    project.stamp = _another(rng, range(9), project.stamp)


def hook_of_the_run(rng, project):
    project.added_at_end = None if project.added_at_end else rng.randint(1, 9)


def reader_by_name(rng, project):
    """Nothing tells dbt to build its table first, so that must be there already."""
    tables = [model for model in project.models if model.kind in HAVE_ROWS]
    names = [model.name for model in tables if not {"alias", "schema"} & model.config.keys()]
    project.read_by_name = None if project.read_by_name else rng.choice([SEED, *names])
    project.reads_through_a_view = len(names) % 2 == 0


def break_a_model(rng, project):
    rng.choice(project.models).is_broken = True


def fail_on_an_old_row(rng, project):
    growing = [model for model in project.models if model.kind == "watermark"]
    rng.choice(growing or project.models).fails_on_id = 6


def column_order(rng, project):
    model = rng.choice(project.models)
    model.is_reordered = not model.is_reordered


def mend(rng, project):
    for model in project.models:
        model.is_broken, model.fails_on_id = False, None


WEIGHTS = dict.fromkeys([formula, row_filter, seed_row, hook], 3)
WEIGHTS |= dict.fromkeys([space_in_a_string, column_meta, materialization, macro, var], 2)
WEIGHTS |= dict.fromkeys([add_model, remove_model, parents, column, space_in_code, seed_meta], 1)
WEIGHTS |= dict.fromkeys([description_and_test, place, grants, var_of_a_dag, env_var], 1)
WEIGHTS |= dict.fromkeys([macro_of_a_hook, hook_of_the_run, reader_by_name, break_a_model], 1)
WEIGHTS |= dict.fromkeys([fail_on_an_old_row, column_order], 1)


def _parents(rng, earlier):
    """The first is a recent model, so that an edit has far to go."""
    names = [*rng.sample([SOURCE, SEED], 2), *(model.name for model in earlier)]
    first = rng.choice(names[-3:])
    return [first, _another(rng, names, first)] if rng.random() < 0.4 else [first]


def _movable(project):
    return [model for model in project.models if model.name != project.read_by_name]


def _toggle(model, setting, value):
    if model.config.pop(setting, None) is None:
        model.config[setting] = value


def _another(rng, choices, current):
    return rng.choice([each for each in choices if each != current])
