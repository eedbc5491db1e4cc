"""Calling dbt on one folder, and passing on what it says."""

import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from weirline.dbt import flags
from weirline.dbt.command import Command
from weirline.dbt.engine import report
from weirline.dbt.engine.events import Event, EventReader
from weirline.dbt.engine.process import Call, Process
from weirline.dbt.engine.workspace import ParseInputs, Workspace
from weirline.dbt.job import PASSWORD
from weirline.dbt.plan.fingerprints import digest
from weirline.errors import BadInput, WeirlineError

LEVELS = ("debug", "info", "warn", "error", "none")
STOP_WITHIN = 3  # seconds for dbt to cancel its queries in, before it is killed
# The engine sets these itself. What they ask of the log is done by `Dbt.show`.
_OURS = (
    *("--log-format", "--log-level", "--log-level-file", "--log-path", "--target-path"),
    *("--quiet", "-q", "--debug", "-d", "--use-colors", "--write-json", "--no-write-json"),
    *("--partial-parse", "--no-partial-parse"),
)
_LOGGING = {
    "DBT_LOG_FORMAT": "json",
    "DBT_LOG_LEVEL": "debug",
    "DBT_LOG_LEVEL_FILE": "none",
    "DBT_QUIET": "false",
    "DBT_USE_COLORS": "false",
    "DBT_WRITE_JSON": "true",
}
# dbt prints these even with `--quiet`, and then only this field of each, unless JSON is asked for.
_ANSWERS = {"ShowNode": "preview", "CompiledNode": "compiled"}
# No parse depends on these, unless it reads `flags`, which keeps it from being kept.
_NOT_PARSED = (*flags.EVENT_TIME, *flags.SHOWN, "--state", "--defer-state", "--indirect-selection")
# With these no parse is kept. The second has dbt read a folder whose changes nothing watches.
_PARSED_AFRESH = ("--no-partial-parse", "--project-dir")
_OF_ONE_JOB = {PASSWORD, "DBT_PROFILES_DIR", "DBT_STATE"}


class PackagesMissing(WeirlineError):
    """`dbt deps` must run first."""


@dataclass
class Exit:
    status: int = 0  # negative for a signal
    error: str | None = None  # one that is no node's, and ended the command
    last_lines: deque[str] = field(default_factory=lambda: deque(maxlen=3))

    @property
    def is_orderly(self) -> bool:
        """Whether dbt went through all its work, and so has left no query running."""
        return self.status in (0, 1)

    def check(self, nodes_failed: bool = False) -> None:
        """Raise, unless dbt succeeded or it is for its nodes' sake that it did not."""
        said = "\n".join(self.last_lines)
        if self.status < 0:
            raise WeirlineError(
                f"The dbt process died of {signal.Signals(-self.status).name} before it had "
                "finished. It was killed, perhaps for want of memory."
            )
        if self.error:
            is_uninstalled = "package(s) installed" in self.error
            raise (PackagesMissing if is_uninstalled else WeirlineError)(self.error)
        if self.status == 2 and "Error: " in said:  # dbt's command line is wrong.
            raise BadInput(said.rpartition("Error: ")[2])
        if self.status and not nodes_failed:
            raise WeirlineError(said or "Its log has the cause.")


class Dbt:
    """The first call parses the project whole, since dbt's own cache keeps what was made from the
    clock. The later ones use that parse, so all see the same nodes.
    """

    def __init__(self, space: Workspace, folder: Path, target: Path, overlay: str = "") -> None:
        """`overlay` is a digest of all in which `folder` differs from the team's."""
        self.folder, self.target, self._space = folder, target, space
        self._level = _least_level(space)
        self._has_parsed = False
        self.parse = space.new_parse(self._inputs(overlay))
        self.events = EventReader(space.env)
        for warning in self.parse.warnings:
            self.show(Event("KeptWarning", level="warn", text=warning))

    def learn_ids(self, ids: Iterable[str]) -> None:
        self.events = EventReader(self._space.env, ids)

    def call(
        self,
        command: Command,
        hear: Callable[[Event], None],
        *,
        env: Mapping[str, str] | None = None,
        hints: Mapping[str, Any] | None = None,
        tend: Callable[[], None] = lambda: None,
    ) -> Exit:
        """`hear` gets each event, in a thread of its own. This one calls `tend` meanwhile.

        If either raises, or the job is interrupted, dbt is stopped first, and is heard to the end.
        """
        self.target.mkdir(parents=True, exist_ok=True)  # `docs generate --no-compile` makes none.
        process = self._space.keeper.start(self._call(command, env or {}, hints or {}))
        ending, failures = Exit(), list[Exception]()
        reader = threading.Thread(
            target=self._read, args=(process, hear, ending, failures), daemon=True
        )
        try:
            reader.start()
            while not failures and process.wait(0.2) is None:
                tend()
        finally:
            ending.status = _stop(process)
            reader.join()
        self._has_parsed = True
        self.parse.call_ended()
        if failures:
            raise failures[0]
        return ending

    def show(self, event: Event) -> None:
        """Pass on a line, if the job's own flags ask for lines of its level."""
        wanted = event.level in LEVELS[LEVELS.index(self._level) :] or event.name == "PrintEvent"
        if not wanted and event.name in _ANSWERS:
            is_json = event.data.get("output_format") == "json"
            report.say(event.text if is_json else event.data[_ANSWERS[event.name]])
        # The error that ends a command is the job's result.
        is_result = event.name == "MainEncounteredError"
        # The job has stopped dbt then, and says why.
        is_of_stopping = event.name == "MainStackTrace" and "\nKeyboardInterrupt" in event.text
        if wanted and not is_result and not is_of_stopping:
            report.say(event.text, event.level, event.node)

    def _read(
        self,
        process: Process,
        hear: Callable[[Event], None],
        ending: Exit,
        failures: list[Exception],
    ) -> None:
        for line in process.output:
            try:
                event = self.events.read(line) or Event("Output", text=line.rstrip())
                if event.name == "MainEncounteredError":
                    ending.error = event.data["exc"] or event.text
                elif event.text and event.level != "debug":
                    ending.last_lines.append(event.text)
                hear(event)
            except Exception as failure:
                failures.append(failure)

    def _call(self, command: Command, env: Mapping[str, str], hints: Mapping[str, Any]) -> Call:
        space = self._space
        places = {"DBT_PROJECT_DIR": self.folder, "DBT_TARGET_PATH": self.target}
        places |= {"DBT_LOG_PATH": space.scratch / "logs", "TMPDIR": space.scratch}
        variables = {**space.env, **_LOGGING, **{name: str(path) for name, path in places.items()}}
        variables |= {"DBT_PARTIAL_PARSE": str(self._has_parsed), **env}
        hints = {"debug": self._level == "debug", **self.parse.hints(), **hints}
        if login := space.logins and space.logins.last:
            hints["login"] = login.user, login.password, login.expires.timestamp()
        # dbt runs in a copy, beside which lies little of what is beside the team's folder.
        given = flags.starting_at(space.source, flags.without(command.flags, *_OURS))
        for name in filter(variables.get, ("DBT_STATE", "DBT_DEFER_STATE", "DBT_PROFILES_DIR")):
            variables[name] = str(space.source / variables[name])
        return Call(replace(command, flags=given).argv(), variables, str(self.folder), hints)

    def _inputs(self, overlay: str) -> ParseInputs:
        space, command = self._space, self._space.job.command
        words = replace(
            command.selecting(), flags=flags.without(command.flags, *_NOT_PARSED)
        ).argv()
        settings = [each for each in space.env.items() if each[0].startswith("DBT_")]
        ours = space.scratch / "profiles.yml"
        profile = ours.read_text() if ours.exists() else space.env.get("DBT_PROFILES_DIR")
        settings = sorted(each for each in settings if each[0] not in _OF_ONE_JOB)
        key = digest(space.source, overlay, words, settings, profile)
        is_off = "DBT_PARTIAL_PARSE" in space.env and not space.is_set("DBT_PARTIAL_PARSE")
        may_be_kept = not is_off and not flags.has(command.flags, *_PARSED_AFRESH)
        where = space.source, space.env, space.scratch
        return ParseInputs(key, *where, space.began, may_be_kept, is_release=bool(space.release))


def _stop(process: Process) -> int:
    """Its exit status. On SIGINT dbt cancels the queries of its nodes."""
    status = process.wait(0)
    if status is None:
        process.send(signal.SIGINT)
        status = process.wait(STOP_WITHIN)
    while status is None:
        process.send(signal.SIGKILL)
        status = process.wait()
    return status


def _least_level(space: Workspace) -> str:
    given = space.job.command.flags
    if flags.has(given, "--quiet", "-q") or space.is_set("DBT_QUIET"):
        return "error"
    if flags.has(given, "--debug", "-d") or space.is_set("DBT_DEBUG"):
        return "debug"
    level = [space.env.get("DBT_LOG_LEVEL", ""), *flags.values(given, "--log-level")][-1].lower()
    return level if level in LEVELS else "info"
