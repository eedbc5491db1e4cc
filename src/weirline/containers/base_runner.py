"""What the container runners share. DAG files import this, so all that is slow waits for `run`."""

from collections.abc import Callable, Mapping
from importlib import import_module
from threading import Event
from typing import TYPE_CHECKING, Any, ClassVar

from weirline.errors import BadInput

if TYPE_CHECKING:
    from weirline.containers.entry import Mailbox

# A container's exit status, and why it ended, as far as they are known.
Ending = tuple[int | None, str]

GRACE = 30  # seconds from SIGTERM to SIGKILL; dbt itself is given a little less
_ALWAYS_FIXED = frozenset({"task_id", "do_xcom_push", "deferrable", "skip_on_exit_code"})


class ContainerRunner:
    """Further keyword arguments go to the provider's operator. docs/containers.md has them all."""

    provider: ClassVar[str]  # as in apache-airflow-providers-NAME
    operator: ClassVar[str]  # "module.Class", within the provider
    fixed: ClassVar[frozenset[str]]  # the operator's arguments that the runner must decide

    def __init__(self, *, lend_credentials: bool, **options: Any) -> None:
        if taken := sorted(options.keys() & (self.fixed | _ALWAYS_FIXED)):
            raise BadInput(
                f"{type(self).__name__} sets {', '.join(taken)} itself. Give dbt's variables as "
                "the task's `env`, and its arguments as `flags`."
            )
        self.lend_credentials = lend_credentials
        self.options = options

    def __repr__(self) -> str:
        # Airflow stores this with a DAG's `default_args`, and makes a version when it changes.
        return f"{type(self).__name__}({self.options.get('image', '')})"

    def run(
        self, job: str, env: Mapping[str, str], on_line: Callable[[str], None], stop: Event
    ) -> int | None:
        from weirline.containers.launch import Launch

        return Launch(self, job, env).run(on_line, stop)

    def launcher(self, variables: dict[str, str]) -> Any:
        """The provider's operator for one container. Its `variables` hold no secret."""
        raise NotImplementedError

    def context(self, job: str) -> dict[str, Any]:
        """What that operator reads of a task's context."""
        return {}

    def mailbox_place(self, name: str) -> str:
        from weirline.deployment import Deployment

        return f"{Deployment.current().bucket}/runs/containers/{name}"

    def mailbox(self, launcher: Any, place: str) -> "Mailbox":
        """The task's end of it."""
        from weirline.containers.entry import in_bucket

        return in_bucket(place)

    def halt(self, launcher: Any) -> None:
        """Send the container SIGTERM, if it exists yet. This is repeated until it has ended."""
        launcher.on_kill()

    def ending(self, launcher: Any, error: str) -> Ending:
        """Called when the operator has returned, or has raised `error`."""
        raise NotImplementedError

    def remove(self, launcher: Any, status: int | None) -> None:
        """Called when the container's output has been read."""

    def _make(self, **arguments: Any) -> Any:
        module, _, name = self.operator.rpartition(".")
        try:
            home = import_module(f"airflow.providers.{self.provider.replace('-', '.')}.{module}")
        except ModuleNotFoundError as error:
            package = f"apache-airflow-providers-{self.provider}"
            raise BadInput(
                f"{type(self).__name__} needs {package}, which this Airflow lacks ({error}). Add "
                f'requirements = ["{package}"] under [env.NAME.airflow] in weirline.toml, '
                "then deploy again."
            ) from None
        try:
            return getattr(home, name)(task_id="dbt", do_xcom_push=False, **arguments)
        except (TypeError, ValueError) as error:
            # Airflow's message goes on to quote the values.
            refusal = str(error).partition(" Invalid arguments were")[0]
            given = ", ".join(self.options)
            raise BadInput(f"{name} refuses one of {given}: {refusal}") from None
