import zlib

import pytest

from weirline.containers import entry


def test_only_the_end_that_made_a_key_can_read_what_is_sent_to_it(tmp_path):
    task, ours, another = (entry.in_folder(tmp_path) for _ in range(3))
    assert ours.receive("job") is None
    task.peer = ours.key

    task.send("job", {"password": "Marker"})

    assert (ours.receive("job"), another.receive("job")) == ({"password": "Marker"}, None)
    sealed = (tmp_path / "job").read_bytes()
    assert b"Marker" not in sealed
    with pytest.raises(zlib.error):
        zlib.decompress(sealed)
    for length in (len(sealed) - 1, 5, 0):
        (tmp_path / "job").write_bytes(sealed[:length])
        assert ours.receive("job") is None
