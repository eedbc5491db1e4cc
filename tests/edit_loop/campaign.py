"""Edit a project again and again, and after each edit compare one command with stock dbt's."""

import json
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.edit_loop import outcomes
from tests.edit_loop.drafts import Draft, save
from tests.edit_loop.outcomes import OWN_SCHEMA, Asked
from tests.fixtures.dbt import write
from tests.fixtures.live_release import go_live
from weirline.releases import layout
from weirline.warm import place

VERBS = ("show", "show", "build", "build", "compile")
FLAGS = ([], [], [], ["--warn-error"], ["--quiet"], ["--project-dir"])


def differences(ours, stock, home, seed, edits, tally):
    """Those after the first edit that has any. `ours` and `stock` are the two sides."""
    session = Session(ours.database, stock, home, random.Random(seed))
    try:
        if found := session.begin():
            return ["Before any edit", *found]
        for number in range(1, edits + 1):
            if found := session.edit_and_compare(tally):
                return [f"After edit {number}, {session.last}", *found]
        return []
    finally:
        place.stop_all(session.warm)


class Session:
    def __init__(self, database, stock, home, draw):
        self.database, self.stock, self.draw = database, stock, draw
        self.home, self.folder, self.live = home, home / "project", home / "live"
        self.warm, self.draft = home / "warm", Draft(draw)
        self.saved, self.last = {}, ""
        self.verb, self.schema, self.flags = "build", None, []

    def begin(self):
        """Publish the project, and build it in the live schemas."""
        schemas = ", ".join(f"{own}{end}" for own in ("dbt", OWN_SCHEMA) for end in ("", "_marts"))
        for database in (self.database, self.stock.database):
            database.admin(f"drop schema if exists {schemas} cascade")
        self.save()
        write(self.live, self.saved | {layout.VARIABLES: json.dumps({"E": self.draft.env})})
        go_live(self.database.bucket, self.live, self.home / "bundle")
        return self.compare(Asked(["build"], {"E": self.draft.env}))[0]

    def edit_and_compare(self, tally):
        # An analyst keeps to one command for a while, and each command has a parse of its own.
        if self.draw.random() < 0.2:
            self.verb, self.schema = self.draw.choice(VERBS), self.draw.choice([None, OWN_SCHEMA])
            self.flags = self.draw.choice(FLAGS)
        kind = self.draft.edit()
        if kind == "text" and self.verb != "build" and self.draw.random() < 0.2:
            kind = "text, while a command runs"
            self.save_during_a_command()
        else:
            self.save()
        asked = self.asked()
        self.last = f"{kind} of {self.draft.touched}: {asked}"
        found, ok, was_parsed = self.compare(asked)
        tally.update([f"edit: {kind}", f"command: {self.verb}{' --schema' * bool(self.schema)}"])
        if not ok:
            tally["failed on both sides"] += 1
        elif "--quiet" not in asked.words:  # That hides the sign of a whole parse.
            tally.update(["parsed"] if was_parsed else ["parse kept", f"parse kept: {kind}"])
        return found

    def asked(self):
        parents = "+" * (self.verb == "build" and self.draw.random() < 0.7)
        words = [self.verb, *self.more_flags()]
        words += ["--output", "json", "--indirect-selection", "empty"] * (self.verb == "show")
        words += ["--vars", f"{{v: {self.draft.var}}}"] * bool(self.draft.var)
        if self.schema and self.verb == "compile" and self.draw.random() < 0.3:
            words += ["--select", "state:modified"]
        # weirline refuses a selection that matches no enabled node, where dbt only warns.
        is_off = "enabled=false" in self.draft.model.config
        words += ["--select", "witness" if is_off else f"{parents}{self.draft.touched}"]
        return Asked(words, {"E": self.draft.env}, self.schema)

    def more_flags(self):
        """Only a command that needs none of weirline's macros may name another project."""
        if self.flags != ["--project-dir"]:
            return self.flags
        if self.verb != "compile" or self.schema:
            return []
        shutil.rmtree(other := self.home / "other", ignore_errors=True)
        return [*self.flags, str(write(other, self.saved))]

    def save(self):
        before, self.saved = self.saved, self.draft.files()
        save(self.folder, before, self.saved, self.draw)

    def save_during_a_command(self):
        """That command may give either version. It parses whole, and must not keep the older."""
        asked = self.asked()
        (self.folder / "macros/own.sql").touch()
        saving = threading.Timer(self.draw.uniform(0, 1), self.save)
        saving.start()
        outcomes.by_weirline(self.database, self.folder, asked, self.warm)
        saving.join()

    def compare(self, asked):
        with ThreadPoolExecutor(1) as thread:
            theirs = thread.submit(outcomes.by_stock, self.stock, self.folder, asked, self.live)
            got, was_parsed = outcomes.by_weirline(self.database, self.folder, asked, self.warm)
            right = theirs.result()
        return list(outcomes.differences(got, right)), right["ok"], was_parsed
