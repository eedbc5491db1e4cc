"""Have dbt parse a project without running it, and say what a selection means."""

import hashlib
import json
import tempfile
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from weirline.dbt import flags
from weirline.dbt.command import Command, selecting
from weirline.dbt.engine.dbt import Dbt
from weirline.dbt.engine.events import Event
from weirline.dbt.engine.workspace import Workspace
from weirline.dbt.overlay import artifacts, copy
from weirline.dbt.overlay.copy import Overlay
from weirline.dbt.overlay.folders import FILE, PACKAGES_PATH, ProjectFolder
from weirline.dbt.plan import fingerprints, manifest, selection
from weirline.dbt.plan.manifest import Code
from weirline.dbt.plan.project import OF_ONE_CALL, Project
from weirline.errors import BadInput

Json = dict[str, Any]

_NOTHING = "tag:weirline-selects-nothing"
_ABOUT_SELECTION = ("NoNodesForSelectionCriteria", "NothingToDo")
_LISTING = ("--output", "json", "--output-keys", "unique_id")


@dataclass(frozen=True)
class Parsed:
    """A project as dbt has parsed it, without the overlay."""

    project: Project
    digest: str  # equal for manifests that are
    packed_manifest: bytes
    overlay_macros: Json
    file_digests: Mapping[tuple[str, str], str | None]  # by package and path
    models: Mapping[str, str]  # Each as JSON, so that an edit need not unpack the manifest.
    edited: Json = field(default_factory=dict)  # the models that have changed since it was packed

    def manifest(self) -> Json:
        found: Json = json.loads(zlib.decompress(self.packed_manifest))
        found["nodes"].update(self.edited)
        return found


class ProjectCopy:
    """The team's project with an overlay, and dbt to call on it."""

    def __init__(self, space: Workspace, overlay: Overlay, target: Path | None = None) -> None:
        root = ProjectFolder.read(space.source)
        self.folders, self._space = [root, *root.packages(space.env)], space
        home = Path(tempfile.mkdtemp(dir=space.scratch))
        made = copy.make(self.folders, overlay, home / "project", _may_glob(space))
        self.overlay, self.wrapped = overlay, made.wrapped
        self.dbt = Dbt(space, made.path, target or home / "target", made.digest)

    @property
    def roots(self) -> dict[str, Path]:
        """The team's folder of each package, by its name."""
        return {str(folder.settings.get("name")): folder.path for folder in self.folders}

    def parse(self, command: Command, hints: Mapping[str, Any] | None = None) -> Parsed:
        """By the very command that will run, since a project's settings may depend on it."""
        parse = partial(self._parse, command, hints or {})
        parsed = self.dbt.parse.remembered("project", parse, self._edited)
        self.dbt.learn_ids(parsed.project.resources)
        return parsed

    def to_build(self, project: Project, nodes: Collection[str]) -> "ProjectCopy":
        """A config that has `invocation_id` or its like must come from the call that runs the SQL.

        So that call parses again, in a copy where every node keeps the name that is locked.
        """
        if self.dbt.parse.is_steady:
            return self
        if not any(OF_ONE_CALL & project[id].words for id in {*nodes, *project.ancestors(nodes)}):
            return self
        names = replace(self.overlay.names, kept=project.places)
        again = ProjectCopy(self._space, replace(self.overlay, names=names))
        again.dbt.learn_ids(project.resources)
        return again

    def as_last_parsed(self) -> Parsed:
        """After a call that has written its manifest. That is read only if the parse is new."""
        return self.dbt.parse.remembered("last call", self.read_manifest, self._edited)

    def read_manifest(self) -> Parsed:
        """The one that the last call wrote."""
        found = json.loads((self.dbt.target / "manifest.json").read_bytes())
        if self.overlay.takes_orders:
            self._check_that_nothing_is_hidden(found)
        ours = artifacts.remove_overlay(found)
        named = {(package, name) for package in self.roots for name in (FILE, "vars.yml")}
        files = self._file_digests(named | manifest.files(found))
        project = manifest.read(found, _of_files(files), self.folders[0].overriding_packages())
        packed = zlib.compress(json.dumps(found).encode(), 1)
        models = {id: json.dumps(model) for id, model in manifest.models(found).items()}
        return Parsed(project, _of_project(project), packed, ours, files, models)

    def _edited(self, parsed: Parsed, edits: Mapping[str, Code]) -> Parsed:
        """What `read_manifest` would give after these edits."""
        edited = {id: manifest.with_code(json.loads(parsed.models[id]), edits[id]) for id in edits}
        named = {(parsed.project[id].package, parsed.project[id].file) for id in edits}
        files = {**parsed.file_digests, **self._file_digests(named)}
        project = manifest.read_again(parsed.project, edited, _of_files(files))
        digest = _of_project(project)
        return replace(parsed, project=project, digest=digest, file_digests=files, edited=edited)

    def selected(self, command: Command, terms: Sequence[str], state: Sequence[str]) -> list[str]:
        """What the command's selection means. Each of its single `terms` must match something.

        `state` are the flags that name what it compares with.
        """
        steady = [term for term in terms if not selection.comparisons([term])]
        if steady and (command.selector or not command.select or len(steady) < len(terms)):
            # dbt checks only the terms of a command line, and only as wholes.
            self._listed(command.selecting(*steady), ())
        return self._listed(command, state)

    def _listed(self, command: Command, state: Sequence[str]) -> list[str]:
        given = (*flags.only(command.flags, *flags.SHARED), *selecting(command.flags), *state)
        chosen = command.select, command.exclude, command.selector
        listing = Command("ls", *chosen, vars=command.vars, flags=(*given, *_LISTING))
        if state:
            return self._list(listing)
        # Only a comparison with a state looks at a model's code.
        list_them = partial(self._list, listing)
        return self.dbt.parse.remembered(repr(listing), list_them, lambda ids, _: ids)

    def _list(self, listing: Command) -> list[str]:
        ids = []

        def hear(event: Event) -> None:
            if event.name == "PrintEvent" and event.text.startswith('{"unique_id"'):
                ids.append(self.dbt.events.unmasked(json.loads(event.text)["unique_id"]))
            check_selection(event, listing)

        quiet = {"DBT_WRITE_JSON": "false", "DBT_DEFER": "false", "DBT_WARN_ERROR": ""}
        ending = self.dbt.call(listing, hear, env=quiet)
        if "No nodes selected" not in (ending.error or ""):  # A project may make warnings errors.
            ending.check()
        return ids

    def _parse(self, command: Command, hints: Mapping[str, Any]) -> Parsed:
        found_stats = False

        def hear(event: Event) -> None:
            nonlocal found_stats
            found_stats |= event.name == "FoundStats"
            is_own_line = event.name in ("JinjaLogInfo", "PrintEvent", "Output")
            is_warning = event.level != "info" and event.name not in _ABOUT_SELECTION
            if not found_stats and (is_own_line or is_warning):
                self.dbt.show(event)

        idle = replace(command.selecting(_NOTHING), defer=False)
        ending = self.dbt.call(idle, hear, hints={"manifest": "parsed", **hints})
        if not found_stats or ending.status < 0:  # After that, only the empty selection can fail.
            ending.check()
        return self.read_manifest()

    def _file_digests(self, named: set[tuple[str, str]]) -> dict[tuple[str, str], str | None]:
        roots = self.roots
        return {
            (package, name): content_digest(roots.get(package, self.dbt.folder) / name)
            for package, name in named
        }

    def _check_that_nothing_is_hidden(self, found: Json) -> None:
        """The copy was made from a reading of the project's folders, which must have been whole."""
        name, ours = found["metadata"]["project_name"], artifacts.our_macros(found)
        theirs = (id for id in found["macros"] if id not in ours)
        shadowed = tuple(f"macro.{name}.materialization_{kind}_" for kind in self.wrapped)
        is_whole = f"macro.{name}.weirline_order" in ours and not artifacts.bare_hooks(found)
        if not is_whole or any(id.rpartition("_")[0] + "_" in shadowed for id in theirs):
            raise BadInput(
                "weirline could not add its macros to the project. Give the project by `dir` and "
                "not by a flag, write `macro-paths` as a plain list, use nothing but `env_var` in "
                f"`{PACKAGES_PATH}`, and let .dbtignore leave the folder {copy.FOLDER} alone."
            )


def _of_files(digests: Mapping[tuple[str, str], str | None]) -> str:
    return fingerprints.digest([(name, digest) for (_, name), digest in sorted(digests.items())])


def _of_project(project: Project) -> str:
    nodes = ((n.id, str(n.relation), n.settings, n.parents) for n in project.resources.values())
    return fingerprints.digest(project.dbt_version, project.files, sorted(nodes))


def _may_glob(space: Workspace) -> bool:
    return b"**" in space.selectors or any("**" in word for word in space.job.command.argv())


def check_selection(event: Event, command: Command) -> None:
    """Raise if dbt says that a term is wrong. An exclusion may match nothing."""
    if event.name == "SelectorReportInvalidSelector":
        raise BadInput(event.text)
    if event.name == "NoNodesForSelectionCriteria":
        term = event.data["spec_raw"]
        is_included = term in " ".join(command.select).split()
        if is_included and not selection.comparisons(term.split(",")):
            raise BadInput(selection.unmatched(term))


def content_digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
