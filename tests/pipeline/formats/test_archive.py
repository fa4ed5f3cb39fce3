import gzip
import io
import tarfile

import pytest

from scmm import ScmmError
from scmm.pipeline.corpora.meld import FOLDERS
from scmm.pipeline.formats import archive

pytestmark = pytest.mark.slow


def tar_of(files):
    """From names to their bytes, or to the target of a link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def meld_raw(root):
    """As published: an archive a split, with train's table inside its own and macOS's stubs."""
    outer = {f"MELD.Raw/{split}_sent_emo.csv": (root / f"{split}_sent_emo.csv").read_bytes() for split in FOLDERS}
    for split, folder in FOLDERS.items():
        inner = {f"{folder}/{file.name}": file.read_bytes() for file in (root / folder).iterdir()}
        inner[f"{folder}/._dia0_utt0.mp4"] = b"stub"
        if split == "train":
            inner["train_sent_emo.csv"] = outer.pop("MELD.Raw/train_sent_emo.csv")
        outer[f"MELD.Raw/{split}.tar.gz"] = gzip.compress(tar_of(inner), 1)
    return outer | {"MELD.Raw/._train.tar.gz": b"stub", "MELD.Raw/SYNTHETIC.txt": b""}


def prepare(workspace, content, name="MELD.Raw.tar.gz"):
    (workspace.root / name).write_bytes(content)
    return workspace.set({"corpus.root": name}).run("prepare")


@pytest.mark.parametrize("compress", [gzip.compress, bytes], ids=["as published", "unzipped by a browser"])
def test_the_archive_gives_the_folders_manifest_and_is_unpacked_once(workspace, small_demo, capsys, compress):
    expected = workspace.set({"corpus.root": str(small_demo)}).run("prepare").folders.manifest.read_bytes()
    prepare(workspace, compress(tar_of(meld_raw(small_demo)))).run("prepare", "extract_video")
    assert workspace.folders.manifest.read_bytes() == expected and workspace.features("video").present.all()
    assert capsys.readouterr().out.count("Unpacking") == 1


def test_a_file_lost_from_the_cache_is_unpacked_again(workspace, small_demo, cache):
    expected = prepare(workspace, tar_of(meld_raw(small_demo))).folders.manifest.read_bytes()
    next(cache.rglob("*.mp4")).unlink()
    assert workspace.run("prepare").folders.manifest.read_bytes() == expected


@pytest.mark.parametrize(
    "damage",
    [
        lambda files: gzip.compress(tar_of(files))[:300_000],
        lambda files: gzip.compress(tar_of(files))[:-4],
        lambda files: tar_of(files)[: 512 + -(-len(next(iter(files.values()))) // 512) * 512],
        lambda files: gzip.compress(tar_of(files | {"MELD.Raw/dev.tar.gz": files["MELD.Raw/dev.tar.gz"][:9_000]})),
        lambda files: b"<html>Please sign in</html>",
        lambda files: b"",
    ],
    ids=["midway", "in the checksum", "between two files", "an inner one", "a web page", "empty"],
)
def test_a_cut_off_archive_says_so_and_leaves_nothing(workspace, small_demo, cache, damage):
    with pytest.raises(ScmmError, match=r"MELD\.Raw\.tar\.gz is cut off or damaged .* Download it again"):
        prepare(workspace, damage(meld_raw(small_demo)))
    assert not list(cache.rglob("*.mp4")) + list(cache.rglob("*.csv"))


@pytest.mark.parametrize("kind", ["upwards", "absolute", "link"])
def test_nothing_is_written_outside_the_cache_entry(workspace, cache, kind):
    outside = str(workspace.root / "escaped.txt")
    files = {
        "upwards": {"../../escaped.txt": b"x"},
        "absolute": {outside: b"x"},
        "link": {"clips": str(workspace.root), "clips/escaped.txt": b"x"},
    }
    with pytest.raises(ScmmError, match="a link, a device or a path outside it"):
        prepare(workspace, gzip.compress(tar_of(files[kind])))
    assert not [*workspace.root.rglob("escaped.txt"), *cache.rglob("escaped.txt")]


def test_an_archive_that_grows_past_the_limit_is_refused(workspace, monkeypatch):
    monkeypatch.setattr(archive, "ALWAYS_ALLOWED", 100_000)
    with pytest.raises(ScmmError, match="20 times its size"):
        prepare(workspace, gzip.compress(tar_of({"zeros.wav": bytes(1_000_000)})))
