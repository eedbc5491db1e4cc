"""What a task remembers from one try to the next."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow.sdk import Context


class _Forgetful:
    """Airflow has a state store from 3.3 on. Before that, each try starts from nothing."""

    def get(self, key: str) -> None:
        return None

    def set(self, key: str, value: object) -> None:
        pass

    def delete(self, key: str) -> None:
        pass


def store(context: "Context") -> Any:
    return context.get("task_state_store", _Forgetful())
