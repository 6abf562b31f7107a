"""Our one Transformer against the code that each family was trained with."""

import json

import numpy as np
import pytest
import torch
from support import tiny
from support.common import models_of, settings_of

from qe_ray.backbones.batch import Subwords
from qe_ray.backbones.sources import pin
from qe_ray.backbones.translate.greedy import ends_in_loop, translate
from qe_ray.data.arrays import Ragged, joined
from qe_ray.errors import InputError
from qe_ray.features.batch import subword_batch

SRC, MT = "The baker repairs old bridges .", "Der Bäcker repariert alte Brücken ."
LANGUAGES = {"m2m100": ("en", "de"), "nllb": ("eng_Latn", "deu_Latn"), "mbart50": ("en_XX", "de_DE")}
PREFIXES = {"t5": "translate English to German: ", "marian": ">>deu<< "}


@torch.no_grad()
def ours(models, encoded, causal):
    """The encoder's states, the decoder's and its logits."""
    source, target = (Subwords.of(Ragged.of([np.array(ids)])) for ids in (encoded.encoder, encoded.decoder))
    network = models.network("tiny")
    memory, decoder = network.encoder.encode(source), network.decoder
    decoded = decoder.finish(decoder.embed(target), decoder.context(target.packing, memory, causal))
    return memory.states, decoded, network.logits(decoded)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, torch.as_tensor(expected), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", tiny.CHECKPOINTS)
def test_fairseq_and_thumt_compute_the_same(name):
    models = models_of(tiny.CHECKPOINTS[name])
    tokeniser = models.tokeniser("tiny")
    for expected in json.loads((tiny.ORACLES / name / "expected.json").read_text("utf-8")):
        encoded = tokeniser.encode("baseline", expected["src"].split(), expected["mt"].split(), [])
        target = [token - tokeniser.target.offset for token in encoded.decoder[1:]]
        assert (encoded.encoder, target) == (expected["source_ids"], expected["target_ids"])
        encoded.decoder.pop()  # Their decoders do not read the end token.
        memory, causal, logits = ours(models, encoded, causal=True)
        assert_close(memory, expected["encoder"])
        assert_close(causal, expected["causal"])
        assert_close(logits.log_softmax(1)[range(len(target)), target], expected["log_probs"])
        assert_close(ours(models, encoded, causal=False)[1], expected["non_causal"])


@pytest.mark.parametrize("family", tiny.HUB_TRANSLATORS)
def test_hub_translators_get_the_ids_of_their_own_tokenisers(family, predictor_path):
    from transformers import AutoConfig, AutoTokenizer

    folder = predictor_path(family)
    tokeniser, tokenizer = models_of(folder).tokeniser("tiny"), AutoTokenizer.from_pretrained(folder)
    if family in LANGUAGES:
        tokenizer.src_lang, tokenizer.tgt_lang = LANGUAGES[family]
    encoded = tokeniser.encode("baseline", SRC.split(), MT.split(), [])
    assert encoded.encoder == tokenizer(PREFIXES.get(family, "") + SRC.replace(" .", "."))["input_ids"]
    expected = tokenizer(text_target=MT.replace(" .", "."))["input_ids"]
    if family == "fsmt":
        index = json.loads((folder / "vocab-tgt.json").read_text("utf-8"))
        expected = [index[token] for token in [*tokenizer.tokenize(MT), "</s>"]]
    config = AutoConfig.from_pretrained(folder)
    start = config.eos_token_id if family == "mbart50" else config.decoder_start_token_id
    assert [token - tokeniser.target.offset for token in encoded.decoder] == [start, *expected]


@torch.no_grad()
def assert_same_as_transformers(name, non_causal):
    from transformers import AutoModelForSeq2SeqLM

    models, model = models_of(name), AutoModelForSeq2SeqLM.from_pretrained(name).eval()
    tokeniser = models.tokeniser("tiny")
    encoded = tokeniser.encode("baseline", SRC.split(), MT.split(), [])
    source, target = torch.tensor([encoded.encoder]), torch.tensor([encoded.decoder]) - tokeniser.target.offset
    theirs = model(input_ids=source, decoder_input_ids=target, use_cache=False)
    memory, _, logits = ours(models, encoded, causal=True)
    assert_close(memory, theirs.encoder_last_hidden_state[0])
    assert_close(logits, theirs.logits[0])
    if non_causal:
        whole = model.get_decoder()(
            input_ids=target, encoder_hidden_states=memory[None], is_causal=False, use_cache=False
        )
        assert_close(ours(models, encoded, causal=False)[1], whole.last_hidden_state[0])


@pytest.mark.parametrize("family", tiny.HUB_TRANSLATORS)
def test_hub_translators_compute_what_transformers_does(family, predictor_path):
    # transformers' FSMT has no switch for the causal mask; the fairseq fixtures cover that architecture.
    assert_same_as_transformers(predictor_path(family), non_causal=family != "fsmt")


@pytest.mark.parametrize("family", [*tiny.ENCODERS, *tiny.PLAIN_ENCODERS])
@torch.no_grad()
def test_encoders_compute_what_transformers_does(family, predictor_path):
    from transformers import AutoModel, AutoTokenizer

    folder = predictor_path(family)
    models = models_of(folder)
    tokeniser = models.tokeniser("tiny")
    inputs = AutoTokenizer.from_pretrained(folder)(SRC.replace(" .", "."), MT.replace(" .", "."), return_tensors="pt")
    encoded = tokeniser.encode("baseline", SRC.split(), MT.split(), [])
    assert encoded.encoder == inputs["input_ids"][0].tolist()
    settings = settings_of(input="baseline", adapters__sites=1)
    batch, network = subword_batch(models, settings, joined([encoded.arrays()])), models.network("tiny")
    theirs = AutoModel.from_pretrained(folder).eval()(**inputs).last_hidden_state[0]
    firsts = [start for start, _ in encoded.src_spans + encoded.mt_spans]
    assert_close(network.trunk(batch).parts["stream"], theirs[firsts])


@pytest.mark.slow
def test_real_t5_small_computes_and_translates_as_under_transformers():
    try:
        pin("google-t5/t5-small")
    except InputError as error:
        pytest.skip(f"needs the model hub: {error}")
    assert_same_as_transformers("google-t5/t5-small", non_causal=True)
    assert translate(models_of("google-t5/t5-small"), "tiny", [["the", "house", "is", "wonderful", "."]]) == [
        "Das Haus ist wunderbar."
    ]


@pytest.mark.parametrize("name", ["fairseq-pre-norm-separate", "thumt-post-norm"])
def test_under_peaqe_each_segment_goes_through_its_own_table(name):
    models = models_of(tiny.CHECKPOINTS[name])
    tokeniser = models.tokeniser("tiny")
    encoded, offset = tokeniser.encode("peaqe", SRC.split(), MT.split(), MT.split()), tokeniser.target.offset
    source = tokeniser.encode("baseline", SRC.split(), [], []).encoder
    target = tokeniser.encode("baseline", [], MT.split(), []).decoder[1:]
    assert max(source) < offset <= min(target)
    assert encoded.encoder == encoded.decoder[1:] == source + target
    table = models.network("tiny").encoder.embedding.table
    assert table is models.network("tiny").decoder.embedding.table
    saved = torch.load(tiny.CHECKPOINTS["thumt-post-norm"], weights_only=True)["model"]["target_embedding"]
    assert torch.equal(table[offset:-1].cpu(), saved) == name.startswith("thumt")


@pytest.mark.parametrize(
    ("ids", "loops"), [([9, 1, 2, 1, 2, 1, 2], True), ([1, 2, 1, 2], False), ([7] * 5, False), ([7] * 6, True)]
)
def test_repetition_loops_are_noticed(ids, loops):
    assert ends_in_loop(ids) == loops
