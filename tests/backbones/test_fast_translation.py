import pytest
import sacrebleu
from support import tiny
from support.common import lines_of, models_of

from qe_ray.backbones.translate.fast_translation import FastTranslator, can_speed_up
from qe_ray.backbones.translate.greedy import translate
from qe_ray.data.dataset import SAMPLE
from qe_ray.errors import InputError

pytest.importorskip("ctranslate2", reason="CTranslate2 is installed on x86-64 Linux only")
SOURCES = [[], *map(str.split, lines_of(SAMPLE / "test.src"))]


def both(name, cache):
    models = models_of(name)
    fast = FastTranslator(models, "tiny", cache)
    return fast(SOURCES), translate(models, "tiny", SOURCES)


def test_only_t5_is_handed_over(predictor_path):
    for path in (tiny.FAIRSEQ, predictor_path("marian")):
        assert not can_speed_up(models_of(path), "tiny")


@pytest.mark.slow
def test_real_t5_small_mostly_translates_as_our_decoder_does(tmp_path):
    try:
        fast, exact = both("google-t5/t5-small", tmp_path)
    except InputError as error:
        pytest.skip(f"needs the model hub: {error}")
    assert fast[0] == "" and sacrebleu.corpus_chrf(fast, [exact]).score > 80


def test_a_model_that_loops_gets_our_guarded_translation(predictor_path, tmp_path):
    fast, exact = both(predictor_path("t5"), tmp_path)
    assert fast == exact and all(fast[1:])
