import io
import zipfile

from weirline.local.mwaa import boot_files


def zipped(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), "x = 1")
    return buffer.getvalue()


def test_plugins_are_unpacked_again_only_if_they_or_their_zip_have_changed(tmp_path):
    folder = tmp_path / "plugins"
    boot_files.unpack_plugins(zipped("a.py"), folder)
    (folder / "a.py").chmod(0o700)
    boot_files.unpack_plugins(zipped("a.py"), folder)
    assert (folder / "a.py").stat().st_mode & 0o777 == 0o700

    (folder / "a.py").write_text("x = 2")
    boot_files.unpack_plugins(zipped("a.py"), folder)
    assert (folder / "a.py").read_text() == "x = 1"

    boot_files.unpack_plugins(zipped("b.py"), folder)
    assert [file.name for file in folder.glob("*.py")] == ["b.py"]
