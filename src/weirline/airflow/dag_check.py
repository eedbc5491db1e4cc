"""Import the DAG files as Airflow will. Say what failed, and what they ask of dbt."""

import json
import shlex
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import pendulum
from airflow.sdk import DAG, XComArg, macros

from weirline.airflow import internals, masking, published, timetables
from weirline.airflow.base_operator import DbtBaseOperator, has_template, listed, mapping
from weirline.airflow.loading import LoadOperator, SourceOperator
from weirline.dbt.command import BUILDS, Command, as_yaml, selecting
from weirline.dbt.graph import Plan
from weirline.dbt.probe.inputs import Inputs
from weirline.deployment import Deployment

# Only a run knows what a template gives. Where dbt cannot parse without it, it gets a sample:
_DAY = pendulum.datetime(2000, 1, 1)
_RUN = {
    **dict.fromkeys(("logical_date", "data_interval_start", "data_interval_end"), _DAY),
    "ds": "2000-01-01",
    "ds_nodash": "20000101",
    "ts": _DAY.isoformat(),
    "ts_nodash": "20000101T000000",
    "run_id": "sample",
    "macros": macros,
}
# or, for an XCom or a Variable, each of these in turn.
_GUESSES = ("1", "2000-01-01", "True")

STANDING_BY = 4  # parses
SELECTIONS = 3  # resolved ahead for each of those parses
# The table that a task's function loads. It goes by name, so that nothing here imports the quotes.
_LOADS = {("weirline.airflow.quotes", "save_quote"): "public.quote"}

_Values = dict[str, dict[str, Any]]  # under "vars" and "env"


def import_dags() -> dict[str, object]:
    """Each `tries` is what to parse the project with, until one works."""
    published.ASKED.clear()
    folder = published.folder()
    # A file that fails for want of its graph has made some tasks by then.
    dags, made, errors = internals.import_dag_folder(folder)
    tasks = list(filter(_runs_the_release, made))
    # The next import must run the DAG files' own modules again, against the next graph.
    for name, module in list(sys.modules.items()):
        if Path(vars(module).get("__file__") or "/").is_relative_to(folder):
            del sys.modules[name]
    groups = []
    for selection in published.ASKED.values():
        own = [t for t in tasks if f"{t.dag_id}/{t.task_group.group_id}" == selection.group]
        known = {"vars": dict(selection.vars), "env": dict(selection.env)}
        groups.append({"selection": selection.to_json(), "tries": _tries(own[:1], known)})
    return {
        "errors": errors,
        "groups": groups,
        "test_first": list({each["name"]: each for each in _tested_first(tasks)}.values()),
        "standby": _standby([task for dag in dags for task in dag.tasks]),
        "schedules": [_schedule(dag) for dag in dags],
        "work": {dag.dag_id: _work(dag) for dag in dags},
        "tries": _tries(tasks, {"vars": {}, "env": {}}),
        "tasks": _distinct([_inputs(_aimed(task)) for task in tasks]),
    }


def _tested_first(tasks: list[Any]) -> Iterator[dict[str, Any]]:
    """What each task or group with `test_first` selects, if that is known before a run."""
    for task in (task for task in tasks if not task.is_mapped and _given(task, "test_first")):
        name = (
            f"{task.dag_id}/{task.task_group.group_id if hasattr(task, 'plan') else task.task_id}"
        )
        chosen = [*listed(task.select), *listed(task.models)], listed(task.exclude), task.selector
        if not has_template(repr(chosen)) and "XComArg" not in repr(chosen):
            words = Command("ls", tuple(chosen[0]), tuple(chosen[1]), chosen[2]).argv()[1:]
            yield {"name": name, "words": words, "tries": _tries([task], {"vars": {}, "env": {}})}


def _standby(tasks: list[Any]) -> dict[str, object]:
    """The parses that most tasks need, the other warm modules, and whether any task defers."""
    selections: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)  # by parse, as JSON
    for task in (task for task in tasks if _runs_the_release(task) and not task.is_mapped):
        if task.runner or task.dbt_bin or task.conn_id or task.profiles_dir:
            continue
        with suppress(Exception):  # its command needs a run
            if task.verb in {*BUILDS, "test"}:
                command = task.command(None)
                parse = json.dumps(_parse_for(task, command), sort_keys=True)
                selections[parse][_chosen(command)] += 1
    most_needed = sorted(selections, key=lambda parse: -selections[parse].total())[:STANDING_BY]
    callables = (getattr(task, "python_callable", None) for task in tasks)
    return {
        "dbt": [
            json.loads(parse) | {"selection": words}
            for parse in most_needed
            for words, _ in selections[parse].most_common(SELECTIONS)
        ],
        "modules": sorted({getattr(each, "warm_module", "") for each in callables} - {""}),
        "triggers": any(getattr(task, "start_from_trigger", False) for task in tasks),
    }


def _parse_for(task: Any, command: Command) -> dict[str, object]:
    """What the task parses the project with. With a template in that, the plain parse stands by."""
    parse = {
        "verb": task.verb,
        "flags": command.selecting().argv()[1:],
        "env": {name: str(value) for name, value in mapping("env", task.env).items()},
        "target": task.target,
        "test_first": bool(_given(task, "test_first")),
    }
    return parse | {"flags": [], "env": {}, "target": None} if has_template(repr(parse)) else parse


def _chosen(command: Command) -> tuple[str, ...]:
    """The flags of its selection, or none if only a run can tell what that means."""
    words = Command("ls", command.select, command.exclude).argv()[1:]
    return () if command.may_compare or has_template(repr(words)) else tuple(words)


def _schedule(dag: DAG) -> dict[str, object]:
    tests_first = any(_given(task, "test_first") for task in dag.tasks)
    return timetables.describe(dag) | {"tasks": len(dag.tasks), "test_first": tests_first}


def _work(dag: DAG) -> dict[str, object]:
    """The tables that it loads and what its dbt tasks select, as far as no run is needed to say."""
    tasks: list[Any] = [task for task in dag.tasks if not task.is_mapped]
    # The tasks of a group share one selection, so one of them speaks for all.
    builders = {
        id(getattr(task, "plan", task)): task
        for task in tasks
        if _runs_the_release(task) and task.verb in ("build", "run", "snapshot")
    }
    return {
        "loads": list(filter(None, map(_loaded, tasks))),
        "selections": list(filter(None, map(_selection, builders.values()))),
    }


def _loaded(task: Any) -> str | None:
    if isinstance(task, LoadOperator):
        return task.table
    if isinstance(task, SourceOperator):
        source = published.settings().sources_in(Deployment.current().env).get(task.source)
        return source.table if source else None
    function = getattr(task, "python_callable", None)
    return _LOADS.get((getattr(function, "__module__", ""), getattr(function, "__name__", "")))


def _selection(task: Any) -> dict[str, object] | None:
    try:
        flags = masking.revealed(task.flags)
        select, exclude = (*listed(task.select), *listed(task.models)), listed(task.exclude)
        words = listed(shlex.split(flags) if isinstance(flags, str) else flags)
        command = Command(task.verb, select, exclude, task.selector, flags=words).with_flags_read()
        asked = replace(command, verb="ls", defer=False, flags=selecting(command.flags)).argv()[1:]
    except (TypeError, ValueError):  # An XCom cannot be listed, nor an open quote split.
        return None
    if not all(isinstance(word, str) for word in asked):  # A selector may be an XCom or a function.
        return None
    # A template among the flags may become a selection, unless it is the value of another flag.
    loose = [word for flag, word in pairwise(("", *words)) if flag not in ("--vars", "--threads")]
    is_template = has_template(" ".join([*asked, *loose]))
    is_empty = [] in (task.select, task.models) or not all(map(str.strip, select))
    # A `selector:` term may hide a comparison with earlier runs.
    may_compare = replace(command, selector=None).may_compare or "selector:" in " ".join(asked)
    if is_template or is_empty or may_compare:
        return None
    # With no selection at all, dbt takes its default selector, which is called "" here.
    selector = command.selector or (None if command.select or command.exclude else "")
    known = {"verb": task.verb, "selector": selector}
    if isinstance(plan := getattr(task, "plan", None), Plan):  # It was resolved to draw the group.
        return {**known, "nodes": [id for each in plan.tasks for id in each.nodes]}
    return {**known, "words": asked}


def _runs_the_release(task: Any) -> bool:
    kind = internals.mapped_parts(task)[0] if task.is_mapped else type(task)
    return isinstance(kind, type) and issubclass(kind, DbtBaseOperator) and not _given(task, "dir")


def _given(task: Any, name: str) -> Any:
    """An argument of a task, or of the first of a mapped task's copies."""
    if not task.is_mapped:
        return getattr(task, name, None)
    _, shared, expanded = internals.mapped_parts(task)
    match expanded:
        case [Mapping() as first, *_] if name in first:
            return first[name]
        case Mapping() as lists if isinstance(lists.get(name), list | tuple) and lists[name]:
            return lists[name][0]
    return shared.get(name)


def _aimed(task: Any) -> _Values:
    values = _values(task, None)
    values["env"] |= dict(_known(task, {"DBT_TARGET": _given(task, "target")}, None))
    return values


def _tries(tasks: list[Any], known: _Values) -> list[Inputs]:
    tries = [known]
    for guess in (None, *_GUESSES):
        each = [*(_values(task, guess) for task in reversed(tasks)), known]
        tries.append({n: {k: v for one in each for k, v in one[n].items()} for n in known})
    return _distinct(list(map(_inputs, tries)))


def _values(task: Any, guess: str | None) -> _Values:
    """With no `guess`, only the values that are no templates."""
    found: _Values = {"vars": {}, "env": {}}
    for name in found:
        with suppress(Exception):  # the task will say what is wrong with it
            given = _given(task, name)
            given = _sample(task, given, guess) if isinstance(given, str) else given
            found[name] = dict(_known(task, mapping(name, given), guess))
    return found


def _known(task: Any, values: Mapping[str, Any], guess: str | None) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        with suppress(LookupError):
            if value is not None:
                yield name, _sample(task, value, guess)


def _sample(task: Any, value: Any, guess: str | None) -> Any:
    if isinstance(value, Mapping):
        return {key: _sample(task, item, guess) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_sample(task, item, guess) for item in value]
    is_template = isinstance(value, str) and has_template(value)
    if not is_template and not isinstance(value, XComArg):
        return value
    if guess is None:
        raise LookupError
    with suppress(Exception):
        params = task.dag.params.dump() | task.params.dump()
        return task.dag.get_template_env().from_string(value).render(_RUN, params=params)
    return guess


def _inputs(values: _Values) -> Inputs:
    return {"vars": as_yaml(values["vars"]), "env": {k: str(v) for k, v in values["env"].items()}}


def _distinct(inputs: list[Inputs]) -> list[Inputs]:
    return list({ascii(each): each for each in inputs}.values())
