"""A small archive in Mini LibriSpeech's layout, from a local server."""

import csv
import hashlib
import shutil
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import speak, write_audio

from vinn_cli.data.corpora import minilibri
from vinn_cli.data.corpora.download import Archive
from vinn_cli.utils.errors import UserError


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """With tables of cuts to match."""
    tables = {
        "recordings": ["recording\taudio\twords"],
    }
    tables["pieces"] = ["recording\tfirst_word\twords\tstart\tend\tsplit"]
    for speaker, split in enumerate(("train", "valid", "test")):
        name, folder = f"{speaker}-7-0000", tmp_path / f"copy/LibriSpeech/train-clean-5/{speaker}/7"
        audio = write_audio(folder / f"{name}.flac", speak("abcd", 16000, speaker), 16000)
        (folder / f"{speaker}-7.trans.txt").write_text(f"{name} AB CD\n")
        tables["recordings"].append(
            "\t".join([name, *minilibri.digests(audio, ["ab", "cd"]).values()])
        )
        tables["pieces"] += [
            f"{name}\t0\t1\t0\t0.39\t{split}",
            f"{name}\t1\t1\t0.39\t0.78\t{split}",
        ]
    for name, lines in tables.items():
        (tmp_path / f"{name}.tsv").write_text("\n".join(lines))
    monkeypatch.setattr(minilibri, "TABLES", tmp_path)
    monkeypatch.setenv("VINN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "copy"


@pytest.fixture
def server(copy, tmp_path, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            own.requests += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(own.spoil(content))

        def log_message(self, *_):
            pass

    shutil.make_archive(tmp_path / "archive", "gztar", copy)
    content = (tmp_path / "archive.tar.gz").read_bytes()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as own:
        own.requests, own.spoil = 0, bytes
        url = f"http://127.0.0.1:{own.server_port}/archive.tar.gz"
        monkeypatch.setattr(
            minilibri, "ARCHIVE", Archive(url, f"md5:{hashlib.md5(content).hexdigest()}", 1)
        )
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=own.serve_forever, args=[0.01], daemon=True).start()
        yield own
        own.shutdown()


def test_ten_jobs_download_it_once(server, vinn):
    with ThreadPoolExecutor(10) as pool:
        corpora = list(pool.map(minilibri.read_minilibri, [None] * 10, ["kaldi"] * 10))
    assert server.requests == 1 and all(corpus == corpora[0] for corpus in corpora)
    assert [u.phones for u in corpora[0].utterances[:2]] == [("ae", "b"), ("s", "iy", "d", "iy")]
    lines = vinn("prepare", "data=minilibri", "--format", "json").json()
    assert [line["utterances"] for line in lines] == [2, 2, 2] and server.requests == 1


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[::-1], "its checksum is not"),
        (lambda content: content[:99], "cannot download"),
    ],
)
def test_a_bad_download_is_named_and_can_be_repeated(server, spoil, message):
    server.spoil = spoil
    with pytest.raises(UserError, match=f"{message}.*data.root=DIR"):
        minilibri.read_minilibri(None, "kaldi")
    server.spoil = bytes
    assert len(minilibri.read_minilibri(None, "kaldi").utterances) == 6


def test_without_a_network_it_says_the_way_on(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(UserError, match=r"cannot download.*data\.root=DIR"):
        minilibri.read_minilibri(None, "kaldi")


@pytest.mark.parametrize(
    ("pattern", "spoil", "message"),
    [
        ("1-*.flac", lambda path: path.unlink(), "flac: missing"),
        ("1-*.flac", lambda path: path.write_bytes(path.read_bytes()[:-9]), "cut short or altered"),
        (
            "1-*.txt",
            lambda path: path.write_text("1-7-0000 CD AB"),
            "words of 1-7-0000 are altered",
        ),
        ("train-clean-5", lambda path: path.rename(path.with_name("x")), "no folder train-clean-5"),
    ],
)
def test_a_partial_or_altered_copy_is_named(copy, pattern, spoil, message):
    spoil(next(copy.rglob(pattern)))
    with pytest.raises(UserError, match=f"(?s){message}.*Unpack"):
        minilibri.read_minilibri(copy, "kaldi")


def test_the_cuts_have_timits_shape():
    with (minilibri.TABLES / "pieces.tsv").open() as file:
        pieces = list(csv.DictReader(file, delimiter="\t"))
    splits = defaultdict(set)
    for piece in pieces:
        splits[piece["recording"].partition("-")[0]].add(piece["split"])
    assert Counter(piece["split"] for piece in pieces)["train"] == 3696
    assert Counter("".join(own) for own in splits.values()) == {"train": 19, "valid": 3, "test": 6}
