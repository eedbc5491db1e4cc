"""A small project as an analyst has it, and the edits that they make to it."""

import json
import os
from dataclasses import dataclass, field

BEING_PARSED = "being parsed"  # Only a whole parse logs this.
WORDS = ["a b", "a  b", "a\tb", "b  a", " a b", "é {", "a\nb"]
# Each prints its word in another way. Where Jinja can read the word, it is also put in a config.
SHAPES = [
    "'{word}'",
    "{{% if true %}}'{word}'{{% else %}}'no'{{% endif %}}",
    "{{% for _ in range(1) %}}'{word}'{{% endfor %}}",
    "{{% set w %}}{word} {{% endset %}}{{{{ config(meta={{'w': w}}) }}}}'{{{{ w }}}}'",
    "{{{{ config(meta={{'w': '{word}'}}) }}}}'{word}'",
    "'{word}' || {{{{ own() }}}} || {{{{ lib.theirs() }}}}",
    "'{word}' || '{{{{ var('v', 'v') }}}}{{{{ env_var('E') }}}}'",
    "{{{{ config(tags=[var('v', 'v') ~ var('w') ~ env_var('E')]) }}}}'{word}'",
    "{{{{ config(meta={{'n': graph.get('nodes', {{}}) | length}}) }}}}'{word}'",
    "{{{{ config(alias=model.name ~ env_var('E')) }}}}'{word}'",
]
# While any model has this shape, no edit keeps the parse. So it lasts for one edit of its text.
READS_ITSELF = "{{{{ config(meta={{'m': model.values() | select('string') | join}}) }}}}'{word}'"
VERBS_AS_NAMES = ["clean", "deps", "parse"]
CONFIGS = [
    *("", "materialized='table'", "alias='{name}_x'", "schema='marts'", "tags=['t']"),
    *("meta={{'n': 1}}", "meta={{'n': true}}", "post_hook='select 1'", "group='g'"),
]
# The others' parse may fail by these, so the next edit takes them back.
RASH_CONFIGS = ["enabled=false", "group='g', access='private'", "materialized='incremental'"]
# Further keys of a model's YAML. Some differ only in ways that dbt's partial parse does not see.
ENTRIES = [
    *({}, {"description": "a b"}, {"description": "a  b"}, {"description": "{{ doc('d') }}"}),
    *({"config": {"meta": {"y": 1}}}, {"config": {"meta": {"y": True}}}),
    *({"config": {"tags": ["a"]}}, {"config": {"schema": "marts"}}, {"config": {"group": "g"}}),
    {"constraints": [{"type": "primary_key", "columns": ["word"]}]},
    {"description": "{{ env_var('E') }}"},
]
# What else may be said of a model, in a file of its own.
ABOUT = {
    "exposures": {"type": "ml", "owner": {"name": "o"}, "depends_on": ["ref('MODEL')"]},
    "unit_tests": {"model": "MODEL", "given": [], "expect": {"rows": []}},
}
BREAKS = [" {% if %}", " {{ ref('gone') }}", " nonsense(", " {{ 1 / 0 }}", " {# open"]


def related(parent):
    return {"relationships": {"arguments": {"to": f"ref('{parent}')", "field": "id"}}}


@dataclass
class Model:
    parents: list[str]
    word: str = WORDS[0]
    shape: str = SHAPES[0]
    config: str = ""
    folder: str = "models"
    tests: list[str | dict] = field(default_factory=lambda: ["not_null"])
    entry: dict | None = field(default_factory=dict)  # With None, no YAML describes it.
    described_in: str = "schema"
    about: str | None = None
    broken: str = ""

    def described(self, name):
        return {"name": name, **self.entry, "columns": [{"name": "id", "data_tests": self.tests}]}

    def sql(self, name):
        config = f"{{{{ config({self.config.format(name=name)}) }}}}\n" if self.config else ""
        joins = "".join(f" join {{{{ ref('{each}') }}}} {each} using (id)" for each in self.parents)
        word = self.shape.format(word=self.word)
        return f"{config}select id, ({word} )::text as word from {{{{ ref('ids') }}}}{joins}"


class Draft:
    def __init__(self, draw):
        self.draw, self.made = draw, 0
        self.models: dict[str, Model] = {}
        self.words = dict.fromkeys(["macro", "package", "package model", "project"], WORDS[0])
        self.rows, self.limit, self.var, self.env = 2, 5, None, "e"
        self.broken_yaml, self.has_warning = "", False
        self.planned: list[str] = []  # the next edits, of the same model
        for _ in range(5):
            self.add()
        self.touched = self.pick()  # the model to look at next

    def files(self):
        """By their paths from the project."""
        settings = {"name": "p", "profile": "p", "vars": {"w": self.words["project"]}}
        settings["models"] = {"+materialized": "table", "+meta": {"p": self.words["project"]}}
        described = {"schema": [{"name": "ghost"}] * self.has_warning, "more": []}
        about = {section: [] for section in ABOUT}
        for name, model in self.models.items():
            if model.entry is not None:
                described[model.described_in].append(model.described(name))
            if model.about:
                said = json.dumps(ABOUT[model.about]).replace("MODEL", name)
                about[model.about].append({"name": f"of_{name}", **json.loads(said)})
        groups = [{"name": "g", "owner": {"name": "o"}}]
        macro = "{{% macro {}() %}}'{}'{{% endmacro %}}".format
        logs = f"{{% if not execute %}}{{{{ log('{BEING_PARSED}', true) }}}}{{% endif %}}"
        return {
            "dbt_project.yml": json.dumps(settings),
            "packages.yml": "packages: [{local: ../lib}]",
            "package-lock.yml": "packages: [{local: ../lib, name: lib}]",
            "dbt_packages/lib/dbt_project.yml": "name: lib",
            "dbt_packages/lib/macros/theirs.sql": macro("theirs", self.words["package"]),
            "dbt_packages/lib/models/shared.sql": f"select '{self.words['package model']}' as word",
            "macros/own.sql": macro("own", self.words["macro"]),
            "seeds/ids.csv": "\n".join(["id", *map(str, range(self.rows))]),
            "tests/few.sql": f"select id from {{{{ ref('ids') }}}} where id > {self.limit}",
            "models/witness.sql": f"{logs} select 1 as id",
            "models/schema.yml": json.dumps({"models": described["schema"]}) + self.broken_yaml,
            "models/more.yml": json.dumps({"groups": groups, "models": described["more"]}),
            "models/about.yml": json.dumps(about),
            "models/d.md": "{% docs d %}A word.{% enddocs %}",
        } | {
            f"{model.folder}/{name}.sql": model.sql(name) + model.broken
            for name, model in self.models.items()
        }

    def edit(self):
        """Make one edit, and return its name. What is broken is mended by the next."""
        if self.broken_yaml or any(model.broken for model in self.models.values()):
            self.broken_yaml = self.models[self.touched].broken = ""
            return "mend"
        if not self.planned:
            self.touched = self.pick()
            self.planned = self.draw.choices(list(EDITS), EDITS.values())
        kind = self.planned.pop(0)
        getattr(self, kind)()
        return kind

    def pick(self):
        return self.draw.choice(sorted(self.models))

    def other(self, choices, now):
        return self.draw.choice([each for each in choices if repr(each) != repr(now)])

    @property
    def model(self):
        return self.models[self.touched]

    def text(self):
        self.model.word = self.other(WORDS, self.model.word)

    def jinja(self):
        self.model.shape = self.other(SHAPES, self.model.shape)

    def reads_itself(self):
        self.model.shape, self.planned = READS_ITSELF, ["text", "jinja"]

    def refs(self):
        earlier = list(self.models)[: list(self.models).index(self.touched)]
        self.model.parents = self.draw.sample(earlier, min(len(earlier), self.draw.randint(0, 2)))

    def config(self):
        self.model.config = self.other(CONFIGS, self.model.config)

    def rash_config(self):
        self.model.config = self.draw.choice(RASH_CONFIGS)
        self.planned.insert(0, "config")

    def yaml(self):
        self.model.entry = self.other([None, *ENTRIES], self.model.entry)

    def yaml_of_many(self):
        """Several entries change, go or move before the next command."""
        for name in self.draw.sample(sorted(self.models), 3):
            self.touched = name
            self.model.entry = self.draw.choice([None, self.draw.choice(ENTRIES)])
            self.draw.choice([self.tests, self.yaml_file, self.text])()

    def yaml_file(self):
        self.model.described_in = self.other(["schema", "more"], self.model.described_in)

    def tests(self):
        switched_off = {"unique": {"config": {"enabled": False}}}
        choices = [[], ["unique"], ["unique", "not_null"], [related(self.pick())], [switched_off]]
        self.model.tests = self.other(choices, self.model.tests)

    def singular_test(self):
        self.limit = self.other([5, 6], self.limit)

    def about(self):
        """A unit test needs an input for each ref, so it would stop `build` from showing more."""
        self.model.about = self.draw.choice(sorted(ABOUT))
        self.planned = [self.draw.choice(["jinja", "yaml", "rash_config"]), "not_about"]

    def not_about(self):
        self.model.about = None

    def warning(self):
        self.has_warning = not self.has_warning

    def seed(self):
        self.rows = self.other([1, 2, 3], self.rows)

    def macro(self):
        self._reword("macro")

    def package(self):
        self._reword(self.draw.choice(["package", "package model"]))

    def project(self):
        self._reword("project")

    def vars(self):
        self.var = self.other([None, "x", "y"], self.var)

    def env_var(self):
        self.env = self.other("efg", self.env)

    def add(self):
        self.made += 1
        self.touched = f"m{self.made}"
        self.models[self.touched] = Model([], shape=self.draw.choice(SHAPES))
        self.refs()
        if parents := self.model.parents:
            self.model.tests = [related(parents[0])]

    def delete(self):
        if len(self.models) > 3:
            self._replace(self.touched, {})
            self.touched = self.pick()

    def rename(self):
        if self.draw.random() < 0.5:
            self.model.folder = self.other(["models", "models/deep"], self.model.folder)
            return
        self.made += 1
        name = self.draw.choice([f"m{self.made}", *sorted({*VERBS_AS_NAMES} - {*self.models})])
        self._replace(self.touched, {name: self.model})
        self.touched = name

    def break_model(self):
        self.model.broken = self.draw.choice(BREAKS)

    def break_yaml(self):
        self.broken_yaml = " ]"

    def _reword(self, name):
        self.words[name] = self.other(WORDS[:5], self.words[name])

    def _replace(self, old, new):
        self.models = {
            name: model
            for each in self.models.items()
            for name, model in (new.items() if each[0] == old else [each])
        }
        for model in self.models.values():
            model.parents = [n for each in model.parents for n in (new if each == old else [each])]


# How often each is drawn. Edits of text are the most frequent, and the ones that keep a parse.
EDITS = (
    {"text": 14, "jinja": 4, "yaml": 4, "tests": 4, "refs": 3, "config": 3, "break_model": 2}
    | {"yaml_of_many": 4}
    | dict.fromkeys(["rash_config", "yaml_file", "singular_test", "about", "warning"], 1)
    | dict.fromkeys(["seed", "macro", "package", "project", "vars", "env_var"], 1)
    | dict.fromkeys(["add", "delete", "rename", "break_yaml", "reads_itself"], 1)
)


def save(folder, before, after, draw):
    """As editors do: in place or by renaming, and perhaps with the time that the file had."""
    for name in before.keys() - after.keys():
        (folder / name).unlink()
    for name, text in sorted(after.items() - before.items()):
        (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
        was = file.stat() if file.exists() else None
        written = file.with_suffix(".saving") if draw.random() < 0.3 else file
        written.write_text(text, "utf-8")
        if was and draw.random() < 0.6:
            os.utime(written, ns=(was.st_atime_ns, was.st_mtime_ns))
        written.replace(file)
