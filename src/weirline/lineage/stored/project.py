"""The live release's graph, with each model's SQL from history."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property

from weirline.dbt.plan.manifest import Json
from weirline.errors import WeirlineError
from weirline.graphs import reach
from weirline.lineage import layouts, materializations, order, traces
from weirline.lineage.layouts import Layout
from weirline.lineage.models import ASKS_THE_WAREHOUSE, INLINED, Model
from weirline.lineage.sql.parsing import dotted_names, possible_tables
from weirline.lineage.stored import edits, inputs
from weirline.lineage.stored.builds import Build, Builds, sent_by
from weirline.lineage.stored.hooked_tables import HookedTables
from weirline.lineage.stored.hooks import MAY_WRITE, Hooks
from weirline.lineage.stored.jinja import Jinja, table_of
from weirline.lineage.stored.release import Release
from weirline.releases import pointer
from weirline.releases.relations import Relations

NOT_BUILT = "history has no compiled SQL for it yet"
NOT_INLINED = "it is ephemeral, and no recent run has built a model that reads it"
EDITED = "it was edited after its last build, and only that build's SQL is known"
MOVED = "since its last build, it or a table that it reads has moved or is materialized otherwise"
NO_MANIFEST = "its last build left no manifest, so its settings and any later edit are not known"
RESTORED = "it was restored after its last build, so other SQL may have made its rows"
ONLY_REFRESHED = "it is a materialized view, and no recent full refresh has given it this SQL"
ONLY_FIRST = "only the SQL of its full build is known, and not that of an increment"
ONLY_INCREMENT = "only the SQL of an increment is known, and not that of its full build"


class LiveProject:
    def __init__(self, bucket: str, fixed: Mapping[str, Collection[str]]) -> None:
        """`fixed` has the columns of each table whose loader keeps no log of them."""
        self._fixed = fixed
        live = pointer.read(bucket).live
        if not (relations := Relations.of(bucket, live)):
            raise WeirlineError("An earlier weirline published this release. Run `weirline sync`.")
        self._nodes, self._exposures = relations.nodes, relations.exposures
        self._builds, self._inputs = Builds(bucket), inputs.Inputs(bucket)
        self._release = cache(lambda id: Release(bucket, id))
        self._live = self._release(live.release)
        self._in_files = cache(self._named_in_files)
        self._jinja = cache(lambda key: Jinja(self._builds.read(key)))
        self._hooks = cache(Hooks)
        # A source may name a table that the project builds, and is then followed into it.
        self.ids: dict[str, list[str]] = defaultdict(list)
        self._children: dict[str, list[str]] = defaultdict(list)
        for id in sorted(self._nodes, key=lambda id: (id.startswith("source."), id)):
            self.ids[self._table(id)].append(id)
            for parent in self._nodes[id].parents:
                self._children[parent].append(id)

    def has(self, table: str) -> bool:
        return table in self.ids

    def exposures(self, table: str) -> list[str]:
        return sorted({e for id in self.ids.get(table, ()) for e in self._exposures.get(id, ())})

    def is_loaded(self, table: str) -> bool:
        return self._inputs.loaded(table) is not None

    def readers(self, table: str) -> list[str]:
        """The models that depend on it, and those whose SQL names it with no `ref` or `source`.

        So is each table that a hook may fill from it.
        """
        ids = {child for id in self.ids.get(table, ()) for child in self._children[id]}
        ids |= self._naming.get(table, set()) | self._naming.get(table.partition(".")[2], set())
        models = {self._table(id) for id in ids if _is_model(id)}
        return sorted(models | self._hooked.filled_from(table))

    def inlined(self, cte: str, reader: str) -> str | None:
        above = self._through_ephemerals(self.ids[reader][0], upwards=True)
        return next((self._table(id) for id in above if self._cte(id) == cte), None)

    def model(self, table: str) -> Model | None:
        if not (self.has(table) and _is_model(id := self.ids[table][0])):
            return None
        parents = [self._table(each) for each in self._nodes[id].parents if each in self._nodes]
        model = Model((), parents, may_read=self._in_files(id), cte=self._cte(id))
        if not (build := self._last_build(id)):
            return replace(model, doubts=[NOT_INLINED if self._cte(id) else NOT_BUILT])
        model = replace(model, sql=[build.sql], lookups=list(filter(None, build.lookups)))
        manifest = self._builds.manifest(build.record)
        if not (manifest and (node := manifest["nodes"].get(id))):
            return replace(model, doubts=[NO_MANIFEST], may_have_more_columns=True)
        jinja = self._jinja(build.record.manifest)
        own_hooks = self._hooks(jinja).of(id)
        writers = self._hooked.other_writers(table)
        hooks = [*[MAY_WRITE] * bool(own_hooks.others), *(each.reason for each in writers)]
        model = replace(
            model,
            hooks=own_hooks.followed,
            may_read=own_hooks.others_read.union(model.may_read, *(each.reads for each in writers)),
            listed=node["columns"],
            is_new=build.is_first and not build.is_taken_back,
        )
        if materializations.grows(node["config"]):
            model = replace(model, documented=self._inputs.documented_order(table))
        doubts = [*hooks, *[MOVED] * self._has_moved(node, manifest)]
        doubts += [RESTORED] * build.is_taken_back
        if (jinja.may_query(node) or build.lookups) and not self._has_all_lookups(id, build):
            doubts.append(ASKS_THE_WAREHOUSE)
        if hooks or self._nodes[id].materialized not in ("table", "view", "ephemeral"):
            model = replace(model, may_read={*model.may_read, table})
        is_edited = self._is_edited(node, build, jinja)
        if self._nodes[id].materialized == "incremental" and jinja.has_branches(node):
            if other := self._other_branch(id, build):
                model = replace(model, sql=[build.sql, other.sql])
            elif build.is_first:
                doubts.append(ONLY_FIRST)
            elif not jinja.only_adds_in_increments(node):
                doubts.append(ONLY_INCREMENT)
        if earlier := self._sql_it_may_keep(id):
            doubts.append(ONLY_REFRESHED)
            model = replace(model, may_read={*model.may_read, *possible_tables("\n".join(earlier))})
        doubts += [EDITED] * is_edited
        may_differ = is_edited or build.is_taken_back or len(earlier) > 1
        return replace(
            model, config=node["config"], doubts=doubts, may_have_more_columns=may_differ
        )

    def given(self, table: str) -> Layout:
        found = self._seed(table) or self._inputs.loaded(table) or self._inputs.documented(table)
        if not found and table in self._fixed and self._builds.has_load_of(table):
            found = layouts.table(table, self._fixed[table], is_whole=True, is_ordered=False)
        listed = [name.lower() for node in self._entries(table) for name in node["columns"]]
        # YAML need not list every column, and so it is only a start.
        found = found or layouts.table(table, dict.fromkeys(listed), is_whole=False)
        gaps = [traces.unknown(e.reason, e.reads) for e in self._hooked.other_writers(table)]
        gaps += [traces.unknown(MAY_WRITE, e.reads) for e in self._hooked.own_writers(table)]
        return Layout(found.items, found.rows | traces.merged(gaps))

    def _sql_it_may_keep(self, id: str) -> set[str]:
        """dbt only refreshes a materialized view, which keeps the SQL that it was made with.

        It is empty for any other model, and for one that was made with its newest SQL.
        """
        found: set[str] = set()
        if self._nodes[id].materialized == "materialized_view":
            for build in self._builds.of(id):
                found.add(build.sql)
                if build.is_first:
                    return found if len(found) > 1 else set()
        return found

    def _has_all_lookups(self, id: str, build: Build) -> bool:
        """A table that grows has rows from earlier builds, whose Jinja had other answers."""
        is_made_anew = self._nodes[id].materialized in ("table", "view")
        return is_made_anew and bool(build.lookups) and None not in build.lookups

    def _possible_tables(self, id: str, build: Build) -> set[str]:
        """Of its query, the queries of its Jinja, its hooks and its settings."""
        texts = [build.sql, *filter(None, build.lookups), *self._sql_it_may_keep(id)]
        manifest = self._builds.manifest(build.record)
        if not (manifest and (node := manifest["nodes"].get(id))):
            return possible_tables("\n".join(texts))
        hooks = self._hooks(self._jinja(build.record.manifest)).of(id)
        texts += [*hooks.followed, *materializations.with_subqueries(node["config"])]
        return possible_tables("\n".join(texts)) | hooks.others_read

    def _seed(self, table: str) -> Layout | None:
        for id in self.ids.get(table, ()):
            kind, package, name = id.split(".", 2)
            if kind == "seed" and (text := self._live.seed(package, name)):
                delimiters = (node["config"].get("delimiter") for node in self._entries(table))
                header = inputs.of_seed(table, text, next(delimiters, None) or ",")
                return order.if_confirmed(header, self._inputs.documented_order(table))
        return None

    def _entries(self, table: str) -> Iterator[Json]:
        if manifest := self._builds.newest_manifest:
            for id in self.ids.get(table, ()):
                if node := manifest["nodes"].get(id) or manifest["sources"].get(id):
                    yield node

    @cached_property
    def _hooked(self) -> HookedTables:
        jinja = self._newest_jinja
        return HookedTables(self._hooks(jinja).writers if jinja else [], self.ids)

    @cached_property
    def _newest_jinja(self) -> Jinja | None:
        manifest = self._builds.newest_manifest
        return manifest and Jinja(manifest)

    def _last_build(self, id: str) -> Build | None:
        """An ephemeral model has none of its own, and takes the newest that has it as a CTE."""
        if not (cte := self._cte(id)):
            return next(self._builds.of(id), None)
        readers = sorted(self._through_ephemerals(id, upwards=False))
        builds = filter(None, (next(self._builds.of(each), None) for each in readers))
        having = (build for build in builds if cte in build.sql.lower())
        newest = max(having, key=lambda build: build.record.of.started, default=None)
        return newest and replace(newest, lookups=sent_by(id, newest.record))

    def _other_branch(self, id: str, last: Build) -> Build | None:
        """The newest full build if the last was an increment, and the other way round."""
        for build in self._builds.of(id):
            if build.definition != last.definition:
                break
            if build.is_first != last.is_first:
                return build
        return None

    def _has_moved(self, node: Json, manifest: Json) -> bool:
        """Its SQL names tables where they were then, and holds the models that were ephemeral."""
        for id in {node["unique_id"], *node["depends_on"]["nodes"]} & self._nodes.keys():
            then, now = manifest["nodes"].get(id) or manifest["sources"][id], self._nodes[id]
            kinds = {then["config"].get("materialized") or "", now.materialized}
            is_recast = len(kinds) > 1 and (then is node or "ephemeral" in kinds)
            if is_recast or table_of(then) != now.table:
                return True
        return False

    def _is_edited(self, node: Json, build: Build, jinja: Jinja) -> bool:
        if set(node["depends_on"]["nodes"]) != set(self._nodes[node["unique_id"]].parents):
            return True
        return edits.is_edited(node, jinja, self._release(build.record.release), self._live)

    @cached_property
    def _naming(self) -> dict[str, set[str]]:
        """By each SCHEMA.TABLE, and each table read with no schema, the models that may read it."""
        found = defaultdict(set)
        for id in filter(_is_model, self._nodes):
            for name in self._in_files(id):
                found[name].add(id)
            if build := next(self._builds.of(id), None):
                inlined = [e for e in self._through_ephemerals(id, upwards=True) if self._cte(e)]
                for name in self._possible_tables(id, build):
                    found[name].update([id, *inlined])
            elif self._cte(id) and (build := self._last_build(id)):
                for name in possible_tables("\n".join(filter(None, build.lookups))):
                    found[name].add(id)
        return found

    def _named_in_files(self, id: str) -> set[str]:
        """Each SCHEMA.TABLE in its code. Its Jinja, or an edit, may read one that no SQL shows."""
        code = self._live.model(*id.split(".", 2)[1:])
        return dotted_names(self._newest_jinja.with_macros(code) if self._newest_jinja else code)

    def _through_ephemerals(self, id: str, *, upwards: bool) -> set[str]:
        """Its parents or its children, and beyond each ephemeral one, that model's too."""

        def step(each: str) -> list[str]:
            if each != id and not self._cte(each):
                return []
            beside = self._nodes[each].parents if upwards else self._children[each]
            return [other for other in beside if other in self._nodes]

        return reach([id], step) - {id}

    def _table(self, id: str) -> str:
        """An ephemeral model makes no table, so a real one may have its schema and its name."""
        table, cte = self._nodes[id].table, self._cte(id)
        return f"{table.partition('.')[0]}.{cte}" if cte else table

    def _cte(self, id: str) -> str:
        """Empty for a node that is not ephemeral."""
        is_ephemeral = self._nodes[id].materialized == "ephemeral"
        return INLINED + self._nodes[id].table.partition(".")[2] if is_ephemeral else ""


def _is_model(id: str) -> bool:
    return id.startswith(("model.", "snapshot."))
