from queue import SimpleQueue

import boto3

from weirline.containers import entry
from weirline.containers.in_container import _lend, _send


def test_boto3_takes_each_renewal_of_lent_credentials(monkeypatch):
    lent = {"AccessKeyId": "first", "SecretAccessKey": "secret", "Token": None}
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    for name, value in _lend(lent).items():
        monkeypatch.setenv(name, value)
    credentials = boto3.Session().get_credentials()
    assert credentials.get_frozen_credentials().access_key == "first"

    lent["AccessKeyId"] = "second"

    assert credentials.get_frozen_credentials().access_key == "second"


def test_output_whose_write_fails_is_sent_again_whole_and_once(tmp_path):
    task, container = entry.in_folder(tmp_path), entry.in_folder(tmp_path)
    container.peer, write, output = task.key, container.write, SimpleQueue()

    def lose_the_answer(name, content):
        write(name, content)
        container.write = write
        for item in ("second", {"status": 0}):
            output.put(item)
        raise ConnectionError

    container.write = lose_the_answer
    output.put("first")
    _send(container, output)

    batches = [task.receive(f"output-{number}") for number in range(3)]
    assert batches == [{"lines": ["first"]}, {"lines": ["second"], "status": 0}, None]
