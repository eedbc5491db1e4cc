"""The three ways to load a team's own data. None has a key, so a repeated load shows as rows."""

import subprocess
import sys

import boto3

ROWS = 3  # in each batch
DROP = "chaos-drop"  # the source's bucket
SOURCE, FUNCTION, BY_HAND = "load-orders", "fetch", "weirline load"
TABLES = {SOURCE: "raw_data.orders", FUNCTION: "raw_data.fetched", BY_HAND: "raw_data.by_hand"}

SETTINGS = f'\n[sources.orders]\nfiles = "s3://{DROP}/orders/"\n'
# Its numbers go on from the cursor, so a cursor that moved without its rows leaves a hole.
DAG = f"""\
from datetime import timedelta

from airflow.sdk import DAG

from weirline.airflow import LoadOperator


def numbers(cursor, run_id):
    first = cursor.get("next", 0)
    cursor["next"] = first + {ROWS}
    return [{{"batch": f"run {{run_id}}", "n": n}} for n in range(first, cursor["next"])]


with DAG("{FUNCTION}", default_args={{"retries": 2, "retry_delay": timedelta(seconds=2)}}):
    LoadOperator(task_id="load", table="{TABLES[FUNCTION]}", fetch=numbers)
"""


def _csv(name):
    return "batch,n\n" + "".join(f"run {name},{n}\n" for n in range(ROWS))


def drop(name):
    """Leave a new file where the source looks."""
    boto3.client("s3").put_object(Bucket=DROP, Key=f"orders/{name}.csv", Body=_csv(name).encode())


class Command:
    """`weirline load` of a file. Whoever sees it fail runs it again, on the same file."""

    def __init__(self, root):
        self.root, self.process, self.given = root, None, []

    def start(self, name):
        if not self.process or self.process.returncode == 0:
            self.given.append(name)
        file = self.root.parent / f"{self.given[-1]}.csv"
        file.write_text(_csv(self.given[-1]))
        command = [sys.executable, "-m", "weirline", "load", file, "--table", TABLES[BY_HAND]]
        with (self.root.parent / "load.log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.root, stdout=log, stderr=log)
        return self.given[-1]

    def state(self):
        return {None: "running", 0: "success"}.get(self.process.poll(), "failed")

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
