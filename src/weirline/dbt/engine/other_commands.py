"""A command that builds no node, such as `ls`, `docs generate` or `run-operation`."""

from dataclasses import replace
from urllib.parse import quote

from weirline.aws import s3
from weirline.dbt import docs_site, flags
from weirline.dbt.command import SELECTS, Command
from weirline.dbt.engine import export, report
from weirline.dbt.engine.dbt import Dbt
from weirline.dbt.engine.events import Event
from weirline.dbt.engine.folder import writable_copy
from weirline.dbt.engine.parsing import ProjectCopy, check_selection
from weirline.dbt.engine.recorder import Recorder
from weirline.dbt.engine.sessions import Sessions
from weirline.dbt.engine.stored_state import StoredState
from weirline.dbt.engine.tracker import RUN_RESULTS, Tracker, read_artifact
from weirline.dbt.engine.workspace import Workspace
from weirline.dbt.overlay.copy import Overlay
from weirline.dbt.overlay.names import Names
from weirline.dbt.plan import selection
from weirline.errors import BadInput
from weirline.warm import messages

_READS_NODES = SELECTS | {"list", "parse", "run-operation"}
_HAS_RESULTS = {"compile", "show", "docs generate", "run-operation"}
# `docs generate` only reads, and its site must show nothing of the overlay.
_QUERIES = _HAS_RESULTS - {"docs generate"}


def run(space: Workspace, sessions: Sessions, recorder: Recorder | None) -> bool:
    """Say whether every node passed. A failure that is no node's is raised."""
    job, command = space.job, space.job.command
    if command.verb not in _READS_NODES:
        manage(space, command)
        return True
    overlay = Overlay(names_sessions=command.verb in _QUERIES, names=Names(job.own_schema))
    copy = ProjectCopy(space, overlay)
    if command.verb in SELECTS:
        command = _with_state(
            space, copy, StoredState(space, recorder.artifacts if recorder else {})
        )
    has_nothing_to_do = False

    def hear(event: Event) -> None:
        nonlocal has_nothing_to_do
        has_nothing_to_do |= event.name == "NothingToDo"
        copy.dbt.show(event)
        sessions.hear(event)
        if command.verb not in ("ls", "list"):
            check_selection(event, command)
        elif event.name == "PrintEvent":
            messages.send("output", report.scrub_json(event.text))

    is_read = command.verb in _HAS_RESULTS or export.folder(space)
    ending = copy.dbt.call(command, hear, hints={"manifest": "compiled" if is_read else None})
    sessions.call_ended(ending.is_orderly)
    failed = command.verb in _HAS_RESULTS and _report(space, copy, recorder)
    export.artifacts(space, copy.dbt.target)
    ending.check(nodes_failed=failed)
    chosen = " ".join(command.select) or command.selector
    if has_nothing_to_do and chosen and not command.may_compare:
        raise BadInput(str(selection.nothing_to_do(command.verb, chosen)))
    if job.publish_docs and space.bucket and not failed:
        site = docs_site.page(copy.dbt.target, report.scrub_json)
        writer = {docs_site.WRITTEN_BY: quote(job.attempt.dag_id)} if job.attempt else {}
        s3.client().put_object(Bucket=space.bucket, Key=docs_site.KEY, Body=site, Metadata=writer)
        report.say(f"The docs site is at s3://{space.bucket}/{docs_site.KEY}")
    return not failed


def export_parse(space: Workspace) -> None:
    """Leave the manifest alone. While a parse is kept, this needs no call of dbt."""
    copy = ProjectCopy(space, Overlay())

    def parse() -> bytes:
        copy.dbt.call(space.job.command, copy.dbt.show).check()
        return (copy.dbt.target / "manifest.json").read_bytes()

    if wanted := export.folder(space):
        (wanted / "manifest.json").write_bytes(copy.dbt.parse.remembered("manifest.json", parse))


def manage(space: Workspace, command: Command) -> Workspace:
    """Run a command such as `deps`, which may change the project. Return where it has done so."""
    if command.verb in ("deps", "clean") and not space.job.writable:
        space = replace(space, source=writable_copy(space.source, space.scratch / "writable"))
    # `clean` removes the target folder by default, and refuses one outside the project.
    target = space.source / "target" if command.verb == "clean" else space.scratch / "target"
    dbt = Dbt(space, space.source, export.folder(space) or target)
    dbt.call(command, dbt.show).check()
    return space


def _with_state(space: Workspace, copy: ProjectCopy, state: StoredState) -> Command:
    command = space.job.command
    given = (*command.flags, *state.to_defer())
    if command.may_compare:
        # The job's command may parse otherwise than this one, so the two must not share a parse.
        shared = flags.only(command.flags, *flags.SHARED, "--no-partial-parse")
        reading = Command("compile", vars=command.vars, flags=(*shared, "--quiet"))
        of_reading = replace(space, job=replace(space.job, command=reading))
        reader = ProjectCopy(of_reading, copy.overlay, copy.dbt.target)
        parsed = reader.parse(reading)
        copy.dbt.learn_ids(parsed.project.resources)
        terms = selection.terms(parsed.project, command.select, command.exclude, command.selector)
        given += state.to_compare(*terms, reader, parsed)
    return replace(command, flags=given)


def _report(space: Workspace, copy: ProjectCopy, recorder: Recorder | None) -> bool:
    """Report each node that dbt has a result for, and say whether any failed."""
    if not (written := read_artifact(copy.dbt.target / RUN_RESULTS)):
        return False
    if recorder:  # History keeps the manifest with what this call has compiled.
        recorder.parsed = parsed = copy.read_manifest()
    else:
        parsed = copy.as_last_parsed()
    tracker = Tracker(space.job, parsed.project, [recorder] if recorder else [])
    tracker.read_results(written, copy.dbt.target)
    return bool(tracker.failed)
