import hashlib
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pandas as pd
import pytest

import topicbounds as tb
from replication import fomc


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A folder, and the loopback address that serves it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    root = tmp_path / "served"
    root.mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=root)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        Thread(target=running.serve_forever, args=(0.01,)).start()
        yield root, f"http://127.0.0.1:{running.server_port}/"
        running.shutdown()


def test_a_file_is_fetched_once(server, tmp_path):
    root, url = server
    (root / "a b.csv").write_bytes(b"counts")
    hashes = {"a b.csv": hashlib.sha256(b"counts").hexdigest()}
    fomc.fetch(tmp_path, url, hashes)
    (root / "a b.csv").unlink()
    fomc.fetch(tmp_path, url, hashes)
    assert (tmp_path / "originals/a b.csv").read_bytes() == b"counts"


@pytest.mark.parametrize(("name", "cause"), [("changed.csv", "SHA256"), ("absent.csv", "404")])
def test_a_changed_or_missing_file_is_refused(server, tmp_path, name, cause):
    root, url = server
    (root / "changed.csv").write_bytes(b"other counts")
    with pytest.raises(tb.InputError, match=f"(?s){name}.*{cause}.*--data"):
        fomc.fetch(tmp_path, url, {name: hashlib.sha256(b"counts").hexdigest()})
    assert not list(tmp_path.glob("originals/*"))


def test_the_fetched_originals_equal_the_count_tables(server, shared, tmp_path):
    (root, url), folder = server, shared / "data/fomc"
    for path in map(Path, fomc.ORIGINALS):
        (root / path.parent).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / "originals" / path.name, root / path)
    fomc.fetch(tmp_path, url)
    fetched = fomc.read_sections(tmp_path)
    for section, expected in fomc.read_sections(folder).items():
        corpus = fetched[section]
        assert (corpus.documents, corpus.terms) == (expected.documents, expected.terms)
        assert (corpus.counts != expected.counts).nnz == 0
        pd.testing.assert_frame_equal(corpus.metadata, expected.metadata)
