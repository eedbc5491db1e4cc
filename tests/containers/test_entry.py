import json
import zlib

import pytest

from weirline.containers import entry


def test_only_the_container_that_made_a_key_can_read_what_is_sealed_for_it(tmp_path, capsys):
    ours, another = entry.Link(tmp_path), entry.Link(tmp_path)
    ours.greet()
    _, _, hello = json.loads(capsys.readouterr().out.removeprefix(entry.FRAME))
    sealed = entry.seal({"password": "Marker"}, hello["key"])
    assert ours.receive("job") is None

    (tmp_path / "job").write_bytes(sealed[:-1])
    assert ours.receive("job") is None

    (tmp_path / "job").write_bytes(sealed)
    assert (ours.receive("job"), another.receive("job")) == ({"password": "Marker"}, None)
    assert b"Marker" not in sealed
    with pytest.raises(zlib.error):
        zlib.decompress(sealed)
