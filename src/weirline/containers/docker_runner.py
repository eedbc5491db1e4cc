"""dbt in a container of a Docker engine."""

import io
from typing import TYPE_CHECKING, Any

from weirline.containers.base_runner import GRACE, ContainerRunner, Ending

if TYPE_CHECKING:
    from weirline.containers.entry import Mailbox


class DockerRunner(ContainerRunner):
    """The container has no AWS identity to reach a bucket with, so its mailbox is a folder."""

    provider = "docker"
    operator = "operators.docker.DockerOperator"
    fixed = frozenset({"command", "environment", "private_environment", "retrieve_output", "tty"})

    def __init__(self, image: str, *, lend_credentials: bool = True, **options: Any) -> None:
        super().__init__(image=image, lend_credentials=lend_credentials, **options)

    def launcher(self, variables: dict[str, str]) -> Any:
        # The container has to stay until its last output has been read.
        options = {"mount_tmp_dir": False, **self.options, "auto_remove": "never"}
        return self._make(environment=variables, **options)

    def mailbox_place(self, name: str) -> str:
        return f"/tmp/weirline-{name}"

    def mailbox(self, launcher: Any, place: str) -> "Mailbox":
        import tarfile

        from docker.errors import NotFound  # type: ignore[import-untyped]

        from weirline.containers.entry import Mailbox

        def read(name: str) -> bytes | None:
            if not launcher.container:
                return None
            try:
                chunks, _ = launcher.cli.get_archive(launcher.container["Id"], f"{place}/{name}")
            except NotFound:
                return None
            with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
                file = archive.extractfile(name)
                return file.read() if file else None

        def write(name: str, content: bytes) -> None:
            member, buffer = tarfile.TarInfo(name), io.BytesIO()
            member.size = len(content)
            with tarfile.open(fileobj=buffer, mode="w") as archive:
                archive.addfile(member, io.BytesIO(content))
            launcher.cli.put_archive(launcher.container["Id"], place, buffer.getvalue())

        return Mailbox(read, write)

    def halt(self, launcher: Any) -> None:
        # The operator's own `on_kill` allows only 10 seconds.
        if launcher.container:
            launcher.cli.stop(launcher.container["Id"], timeout=GRACE)

    def ending(self, launcher: Any, error: str) -> Ending:
        if not launcher.container:
            return None, error
        return launcher.cli.inspect_container(launcher.container["Id"])["State"]["ExitCode"], error

    def remove(self, launcher: Any, status: int | None) -> None:
        wanted = self.options.get("auto_remove", "force")
        if launcher.container and (wanted == "force" or (wanted == "success" and status == 0)):
            launcher.cli.remove_container(launcher.container["Id"], force=True)
