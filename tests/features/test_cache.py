"""The corpus on disk, and the cache of what is frozen about it."""

import errno
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import tiny
from support.common import models_of, segments_of, settings_of

from qe_ray import cache
from qe_ray.backbones.batch import SubwordBatch
from qe_ray.backbones.plan import TrunkPlan
from qe_ray.backbones.tokenise.encoding import Encoded
from qe_ray.data import corpus as corpus_module
from qe_ray.data.arrays import joined
from qe_ray.data.corpus import Corpus
from qe_ray.data.segment import parse_segment
from qe_ray.errors import DiskError
from qe_ray.features.cache import disk, stored
from qe_ray.features.cache.exchange import Exchange
from qe_ray.features.cache.stored import StoredFeatures
from qe_ray.storage import Location

WORDS = st.lists(st.sampled_from(["a", "b", "橋"]), max_size=4).map(" ".join)
CELLS = st.fixed_dictionaries({"src": WORDS, "mt": WORDS}, optional={"pe": WORDS, "ppe": WORDS, "da": st.floats(-9, 9)})


@given(st.lists(CELLS, min_size=1, max_size=9), st.data())
def test_a_corpus_gives_back_its_segments_and_arrays_across_shards(tmp_path_factory, rows, data):
    segments = [parse_segment(cells, at, "en-de", False) for at, cells in enumerate(rows)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(corpus_module, "SHARD_ROWS", 2)
        prefix = tmp_path_factory.mktemp("corpus") / "x"
        corpus = Corpus.write(prefix, segments, lambda s: {"own": np.full((len(s.mt_tokens), 3), s.line)})
    start, stop = sorted(data.draw(st.tuples(*[st.integers(0, len(rows))] * 2)))
    assert list(corpus) == segments and corpus.segments(start, stop) == segments[start:stop]
    picked = data.draw(st.lists(st.integers(0, len(rows) - 1), min_size=1))
    found = corpus.arrays.take(picked, ["own"])["own"].rows()
    assert [row.tolist() for row in found] == [[[at] * 3] * len(segments[at].mt_tokens) for at in picked]


class TestTrunkCache:
    @pytest.fixture(autouse=True)
    def counted(self, data, tmp_path, monkeypatch):
        monkeypatch.setenv("QE_RAY_CACHE", str(tmp_path / "cache"))
        self.folder, self.segments, self.built, compute = tmp_path, segments_of(data / "dev"), [], stored._with_trunks
        monkeypatch.setattr(
            stored, "_with_trunks", lambda *given, **named: self.built.append(len(given[2])) or compute(*given, **named)
        )

    def stream(self, segments=None, path=tiny.FAIRSEQ, precision="fp32", name="x", exchange=None, **changes):
        corpus = Corpus.write(self.folder / name, segments or self.segments)
        settings = settings_of(**{"adapters__sites": 1, "train__post_edit": "pseudo"} | changes)
        features = StoredFeatures(corpus, True, exchange=exchange)
        batch = features.host_batch(models_of(path, precision), settings, list(range(len(corpus))))
        return batch.trunk.parts["stream"]

    def test_all_that_changes_a_trunk_is_in_its_key(self):
        changes = [{}, {"path": tiny.CHECKPOINTS["thumt-pre-norm"]}, {"precision": "bf16"}, {"input": "forced"}]
        changes += [{"train__post_edit": "human"}, {"input": "baseline"}, {"layer": 1}, {"adapters__sites": 2}]
        for change in [*changes, {"pooling": "mean"}] * 2:
            self.stream(**change)
        assert self.built == [32] * 9

    def test_rows_that_are_added_or_moved_leave_the_others_cached(self, monkeypatch):
        monkeypatch.setattr(disk, "SHARD_SENTENCES", 8)
        self.stream(self.segments[::2])
        self.built.clear()
        found = self.stream(self.segments[::-1])
        assert sum(self.built) == 16
        shutil.rmtree(cache.folder())
        torch.testing.assert_close(found, self.stream(self.segments[::-1]))

    def test_workers_side_by_side_build_it_once(self):
        with ThreadPoolExecutor(4) as pool:
            assert len({stream.shape for stream in pool.map(lambda n: self.stream(name=str(n)), range(4))}) == 1
        assert self.built == [32]

    @pytest.mark.parametrize(("bytes_a_second", "damaged", "built"), [(1e15, 0, 32), (1e15, 1, 40), (1e-3, 0, 64)])
    def test_another_node_takes_the_shards_that_are_quicker_to_send(self, monkeypatch, bytes_a_second, damaged, built):
        monkeypatch.setattr(disk, "SHARD_SENTENCES", 8)
        link = Exchange(Location.of(self.folder / "run"))
        monkeypatch.setattr(Exchange, "_bytes_a_second", property(lambda _: bytes_a_second, lambda *_: None), False)
        first = self.stream(exchange=link)
        for shard in list((self.folder / "run").glob("*.arrow"))[:damaged]:
            shard.write_bytes(shard.read_bytes()[:-100])
        monkeypatch.setenv("QE_RAY_CACHE", str(self.folder / "other node"))
        assert torch.equal(self.stream(exchange=link), first) and sum(self.built) == built

    def test_a_damaged_shard_is_built_again(self):
        expected = self.stream()
        (shard,) = cache.folder().glob("*/*.arrow")
        (self.folder / "cut").write_bytes(shard.read_bytes()[:-100])
        shutil.move(self.folder / "cut", shard)
        assert torch.equal(self.stream(), expected) and len(self.built) == 2

    def test_it_stays_under_its_cap_without_listing_itself_for_each_shard(self, monkeypatch):
        monkeypatch.setattr(disk, "SHARD_SENTENCES", 1)
        many = [replace(s, src_tokens=[*s.src_tokens, *"a" * n]) for s in self.segments for n in range(6)]
        self.stream(many)
        (cache.folder() / "earlier.safetensors").write_bytes(bytes(10**6))
        monkeypatch.setenv("QE_RAY_CACHE_GB", str((cache.size_bytes() - 10**6) / 1e9))
        listings, listing = [], cache._listing
        monkeypatch.setattr(cache, "_listing", lambda kind: listings.append(kind) or listing(kind))
        self.stream(many, layer=1)
        assert listings.count(cache.TRUNKS) < len(many) / 10 and 0 < cache.size_bytes() <= cache.cap_bytes()
        assert not (cache.folder() / "earlier.safetensors").exists()

    def test_a_full_disk_is_an_error_of_the_machine_that_names_the_file(self, monkeypatch):
        corpus = Corpus.write(self.folder / "x", self.segments)

        def full(*_):
            raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(Path, "replace", full)
        with pytest.raises(DiskError, match=r"No space left.*trunks"):
            StoredFeatures(corpus, True).host_batch(models_of(tiny.FAIRSEQ), settings_of(), [0])
        assert not list(cache.folder().glob("*/*"))


def test_words_that_start_in_one_subword_keep_their_order_in_any_batch():
    spans = [(at // 2, at // 2 + 1 + at % 2) for at in range(40)]
    sentence = Encoded(list(range(50)), [], [(25, 26)], spans).arrays()
    plan = TrunkPlan(input="baseline", pooling="mean", translates=False, last=1, trunk_end=1)
    for sentences in (1, 30):
        batch = SubwordBatch.of(joined([sentence] * sentences), plan, False)
        assert batch.top_words.sizes.tolist() == ([1, 2] * 20 + [1]) * sentences
