"""Tiny models of the hub's real classes, with tokeniser files trained on the bundled sample."""

import io
import json
import shutil
from pathlib import Path

import sentencepiece
import torch

from qe_ray.data.dataset import SAMPLE

ORACLES = Path(__file__).parents[1] / "fixtures" / "oracles"
CHECKPOINTS = {file.parent.name: file for file in sorted(ORACLES.glob("*/*.pt"))}
# The predictor of most tests: it loads in a moment, without transformers.
FAIRSEQ = CHECKPOINTS["fairseq-post-norm-joined"]
ENGLISH, GERMAN = ((SAMPLE / name).read_text("utf-8").splitlines() for name in ("train.src", "train.pe"))
# Large random weights, so that a misplaced tensor changes the states by far more than rounding does.
SEQ2SEQ = {"d_model": 16, "max_position_embeddings": 128, "init_std": 0.3, "scale_embedding": True} | {
    f"{side}_{key}": size
    for side in ("encoder", "decoder")
    for key, size in {"layers": 2, "attention_heads": 2, "ffn_dim": 32}.items()
}


def _pieces(file, lines, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=200,
        character_coverage=1,
        minloglevel=2,
        **options,
    )
    file.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_file=str(file))
    return [processor.id_to_piece(at) for at in range(3, len(processor))]


def _index(file, tokens):
    index = {token: at for at, token in enumerate(dict.fromkeys(tokens))}
    file.write_text(json.dumps(index))
    return len(index)


def _tokenizer(folder, name, **settings):
    from transformers import AutoTokenizer

    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": name} | settings))
    return AutoTokenizer.from_pretrained(folder)


def _t5(folder, transformers, config="T5Config", **settings):
    lines = [*ENGLISH, *GERMAN, "translate English to German:"]
    _pieces(folder / "spiece.model", lines, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    size = len(_tokenizer(folder, "T5Tokenizer", extra_ids=0))
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2}
    return getattr(transformers, config)(vocab_size=size, decoder_start_token_id=0, **sizes, **settings)


def _marian(folder, transformers):
    pieces = _pieces(folder / "source.spm", ENGLISH) + _pieces(folder / "target.spm", GERMAN)
    size = _index(folder / "vocab.json", ["</s>", "<unk>", ">>deu<<", ">>nld<<", *pieces, "<pad>"])
    _tokenizer(folder, "MarianTokenizer")
    ids = {"pad_token_id": size - 1, "decoder_start_token_id": size - 1, "eos_token_id": 0}
    return transformers.MarianConfig(vocab_size=size, activation_function="swish", **ids, **SEQ2SEQ)


def _m2m100(folder, transformers):
    pieces = _pieces(folder / "sentencepiece.bpe.model", ENGLISH + GERMAN, model_type="bpe")
    size = _index(folder / "vocab.json", ["<s>", "<pad>", "</s>", "<unk>", *pieces])
    _tokenizer(folder, "M2M100Tokenizer")
    return transformers.M2M100Config(vocab_size=size + 108, **SEQ2SEQ)


def _nllb(folder, transformers):
    _pieces(folder / "sentencepiece.bpe.model", ENGLISH + GERMAN, model_type="bpe")
    tokenizer = _tokenizer(folder, "NllbTokenizer", additional_special_tokens=["deu_Latn", "eng_Latn", "zho_Hans"])
    return transformers.M2M100Config(vocab_size=len(tokenizer), **SEQ2SEQ)


def _mbart50(folder, transformers):
    _pieces(folder / "sentencepiece.bpe.model", ENGLISH + GERMAN)
    return transformers.MBartConfig(vocab_size=len(_tokenizer(folder, "MBart50Tokenizer")), **SEQ2SEQ)


def _fsmt(folder, transformers):
    lines = (FAIRSEQ.parent / "dict.en.txt").read_text("utf-8").splitlines()
    tokens = [token[:-2] if token.endswith("@@") else f"{token}</w>" for token, _ in map(str.split, lines)]
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    source = _index(folder / "vocab-src.json", special + tokens)
    target = _index(folder / "vocab-tgt.json", [*special, "only-here</w>", *reversed(tokens)])
    shutil.copy(FAIRSEQ.parent / "bpecodes", folder / "merges.txt")
    _tokenizer(folder, "FSMTTokenizer", langs=["en", "de"])
    return transformers.FSMTConfig(langs=["en", "de"], src_vocab_size=source, tgt_vocab_size=target, **SEQ2SEQ)


def _encoder(config, size, **settings):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    return config(vocab_size=size, max_position_embeddings=256, initializer_range=0.3, **sizes, **settings)


def _bert(folder, transformers):
    letters = sorted(set("".join(ENGLISH + GERMAN)) - {" "})
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "The", "der", *letters, *(f"##{c}" for c in letters)]
    (folder / "vocab.txt").write_text("\n".join(tokens), "utf-8")
    return _encoder(transformers.BertConfig, len(_tokenizer(folder, "BertTokenizer", do_lower_case=False)))


def _xlmr(folder, transformers):
    _pieces(folder / "sentencepiece.bpe.model", ENGLISH + GERMAN)
    return _encoder(transformers.XLMRobertaConfig, len(_tokenizer(folder, "XLMRobertaTokenizer")), type_vocab_size=1)


def _plain(config, **settings):
    """With BERT's tokeniser, under an architecture that we have no file for."""

    def build(folder, transformers):
        size = _bert(folder, transformers).vocab_size
        return _encoder(getattr(transformers, config), size, pad_token_id=0, **settings)

    return build


def _modernbert(folder, transformers):
    from tokenizers import ByteLevelBPETokenizer
    from tokenizers.processors import TemplateProcessing

    special = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
    pieces = ByteLevelBPETokenizer(add_prefix_space=True)
    pieces.train_from_iterator(ENGLISH + GERMAN, 400, special_tokens=list(special.values()), show_progress=False)
    pieces.post_processor = TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B [SEP]", [("[CLS]", 2), ("[SEP]", 3)]
    )
    pieces.save(str(folder / "tokenizer.json"))
    size = len(_tokenizer(folder, "PreTrainedTokenizerFast", **special))
    ids = {"pad_token_id": 0, "bos_token_id": 2, "cls_token_id": 2, "eos_token_id": 3, "sep_token_id": 3}
    return _encoder(transformers.ModernBertConfig, size, **ids)


HUB_TRANSLATORS = {
    "t5": _t5,
    "mt5": lambda folder, transformers: _t5(folder, transformers, "MT5Config", tie_word_embeddings=False),
    "marian": _marian,
    "m2m100": _m2m100,
    "nllb": _nllb,
    "mbart50": _mbart50,
    "fsmt": _fsmt,
}
ENCODERS = {"bert": _bert, "xlmr": _xlmr}
PLAIN_ENCODERS = {
    "deberta": _plain("DebertaV2Config", relative_attention=True, type_vocab_size=2),
    "rembert": _plain("RemBertConfig", input_embedding_size=8, output_embedding_size=16),
    "modernbert": _modernbert,
}
TRANSLATORS = [*HUB_TRANSLATORS, *CHECKPOINTS]
FAMILIES = [*TRANSLATORS, *ENCODERS]


def build(family, folder):
    """The path to give as `predictor`."""
    if family in CHECKPOINTS:
        return CHECKPOINTS[family]
    import transformers

    folder.mkdir()
    config = (HUB_TRANSLATORS | ENCODERS | PLAIN_ENCODERS)[family](folder, transformers)
    torch.manual_seed(0)
    kind = transformers.AutoModelForSeq2SeqLM if family in TRANSLATORS else transformers.AutoModelForMaskedLM
    model = kind.from_config(config)
    with torch.no_grad():
        # Biases and norms start at 0 and 1, which would hide a swapped or forgotten one.
        for name, tensor in model.state_dict().items():
            if (tensor.dim() == 1 and tensor.is_floating_point()) or name == "final_logits_bias":
                tensor += 0.2 * torch.randn_like(tensor)
    model.save_pretrained(folder)
    return folder
