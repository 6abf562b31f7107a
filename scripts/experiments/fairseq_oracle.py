"""Has fairseq and THUMT train tiny models on the bundled sample, and saves what they compute as test fixtures.

Runs in the Python 3.10 environment that scripts/make-fairseq-fixtures builds, and imports nothing from qe_ray.
"""

import io
import json
import shutil
import sys
from collections import Counter
from pathlib import Path
from unittest.mock import MagicMock

import sentencepiece
import torch
from subword_nmt import apply_bpe, learn_bpe

SAMPLE = Path(__file__).parents[2] / "qe_ray" / "data" / "sample"
TEXT = {
    language: (SAMPLE / f"train.{ending}").read_text().splitlines()
    for language, ending in (("en", "src"), ("de", "pe"))
}
# Unseen words, an unknown character, and two lengths, so that one sentence is padded.
PROBES = [
    ("The baker repairs old bridges in the summer .", "Der Bäcker repariert im Sommer alte Brücken ."),
    ("We sold 7 ¥ tickets .", "Wir verkauften 7 ¥ Karten ."),
]
STEPS, BATCH, WIDTH = 150, 16, 16


def bpe_splitter(lines, file):
    with file.open("w") as codes:
        learn_bpe.learn_bpe(io.StringIO("\n".join(lines)), codes, 120)
    with file.open() as codes:
        return apply_bpe.BPE(codes).process_line


def sentencepiece_splitter(lines, file):
    with file.open("wb") as model:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            vocab_size=150,
            minloglevel=2,
            normalization_rule_name="identity",
        )
    processor = sentencepiece.SentencePieceProcessor(model_file=str(file))
    return lambda line: " ".join(processor.encode(line, out_type=str))


def padded(rows, pad):
    return torch.nn.utils.rnn.pad_sequence([torch.as_tensor(row) for row in rows], True, pad).long()


def batches():
    for _ in range(STEPS):
        rows = torch.randperm(len(TEXT["en"]))[:BATCH].tolist()
        yield [(TEXT["en"][row], TEXT["de"][row]) for row in rows]


def save_expected(folder, sources, targets, **states):
    """Each state is [sentences, positions, ...]; padding is removed."""
    expected = []
    for at, (src, mt) in enumerate(PROBES):
        entry = {"src": src, "mt": mt, "source_ids": sources[at], "target_ids": targets[at]}
        for name, values in states.items():
            length = len(sources[at] if name == "encoder" else targets[at])
            entry[name] = values[at, :length].double().numpy().round(6).tolist()
        expected.append(entry)
    (folder / "expected.json").write_text(json.dumps(expected, ensure_ascii=False, separators=(",", ":")) + "\n")


def fairseq_model(folder, split, joined, flags):
    from fairseq import checkpoint_utils, options, tasks
    from fairseq.data import Dictionary
    from fairseq.dataclass.utils import convert_namespace_to_omegaconf
    from fairseq.trainer import Trainer

    for language in TEXT:
        dictionary = Dictionary()
        for side in TEXT if joined else [language]:
            for line in TEXT[side]:
                dictionary.encode_line(split[side](line))
        dictionary.finalize()
        dictionary.save(str(folder / f"dict.{language}.txt"))
    sizes = {"layers": 2, "attention-heads": 2, "embed-dim": WIDTH, "ffn-embed-dim": 2 * WIDTH}
    flags = [*flags, *(f"--{side}-{key}={value}" for side in ("encoder", "decoder") for key, value in sizes.items())]
    flags += ["--arch", "transformer", "-s", "en", "-t", "de", "--cpu"]
    flags += ["--optimizer", "adam", "--lr", "0.01", "--batch-size", "16"]
    arguments = options.parse_args_and_arch(
        options.get_training_parser(), [folder.name, *flags, "--no-save-optimizer-state"]
    )
    config = convert_namespace_to_omegaconf(arguments)
    task = tasks.setup_task(config.task)
    trainer = Trainer(config, task, task.build_model(config.model), task.build_criterion(config.criterion))

    def batch(pairs):
        sources, targets = (
            [dictionary.encode_line(split[language](pair[at]), add_if_not_exist=False).tolist() for pair in pairs]
            for at, (language, dictionary) in enumerate((("en", task.src_dict), ("de", task.tgt_dict)))
        )
        inputs = {
            "src_tokens": padded(sources, 1),
            "src_lengths": torch.tensor([len(row) for row in sources]),
            "prev_output_tokens": padded([row[-1:] + row[:-1] for row in targets], 1),
        }
        return sources, targets, inputs

    for pairs in batches():
        _, targets, inputs = batch(pairs)
        trainer.train_step([{"net_input": inputs, "target": padded(targets, 1), "ntokens": sum(map(len, targets))}])
    trainer.save_checkpoint(str(folder / "model.pt"), {"train_iterator": {"epoch": 1}})

    (model,), _, _ = checkpoint_utils.load_model_ensemble_and_task([str(folder / "model.pt")])
    sources, targets, inputs = batch(PROBES)
    for layer in model.encoder.layers:
        layer.can_use_fastpath = False  # That path calls into an older torch.
    encoded = model.eval().encoder(inputs["src_tokens"], inputs["src_lengths"])
    causal, full = (
        model.decoder.extract_features(inputs["prev_output_tokens"], encoded, full_context_alignment=whole)[0].detach()
        for whole in (False, True)
    )
    log_probs = model.decoder.output_layer(causal).log_softmax(2).gather(2, padded(targets, 1)[:, :, None])[:, :, 0]
    encoder = encoded["encoder_out"][0].transpose(0, 1).detach()
    save_expected(
        folder, sources, targets, encoder=encoder, causal=causal, non_causal=full, log_probs=log_probs.detach()
    )


def thumt_model(folder, normalization):
    """THUMT's own model class. Its trainer needs CUDA and TensorFlow, so the loop and the files are written here."""
    for module in ("tensorflow", "torch.utils.tensorboard"):
        sys.modules[module] = MagicMock()
    from thumt.models.transformer import Transformer

    split = {language: bpe_splitter(lines, folder / f"bpe.{language}") for language, lines in TEXT.items()}
    tokens = {}
    for language, lines in TEXT.items():
        counts = Counter(piece for line in lines for piece in split[language](line).split())
        tokens[language] = ["<pad>", "<eos>", "<unk>", *(piece for piece, _ in counts.most_common())]
        (folder / f"vocab.{language}.txt").write_text("\n".join(tokens[language]) + "\n")
    params = Transformer.base_params()
    params.parse(f"hidden_size={WIDTH},filter_size={2 * WIDTH},num_heads=2,num_encoder_layers=2,num_decoder_layers=2")
    params.normalization = normalization
    (folder / "transformer.json").write_text(params.to_json())
    (folder / "params.json").write_text(
        json.dumps({"model": "transformer", "vocab": ["data/vocab.en.txt", "data/vocab.de.txt"]})
    )
    params.vocabulary = {"source": tokens["en"], "target": tokens["de"]}
    model = Transformer(params)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)

    def batch(pairs):
        sources, targets = (
            [[*(known.index(p) if p in known else 2 for p in split[language](pair[at]).split()), 1] for pair in pairs]
            for at, (language, known) in enumerate(tokens.items())
        )
        features = {"source": padded(sources, 0), "target": padded([[1, *row[:-1]] for row in targets], 0)}
        return sources, targets, features | {f"{name}_mask": (ids > 0).float() for name, ids in features.items()}

    for pairs in batches():
        _, targets, features = batch(pairs)
        optimizer.zero_grad()
        model(features, padded(targets, 0)).backward()
        optimizer.step()
    torch.save({"step": STEPS, "epoch": 1, "model": model.state_dict()}, folder / "model-1.pt")

    sources, targets, features = batch(PROBES)
    decoded = []
    model.eval().decoder.register_forward_hook(lambda module, inputs, output: decoded.append(output))
    with torch.no_grad():
        state = model.encode(features, model.empty_state(len(PROBES), "cpu"))
        logits, _ = model.decode(features, state, mode="eval")
        # THUMT has no switch for this: the causal bias is replaced by a padding mask.
        model.causal_bias = lambda length: model.masking_bias(features["target_mask"])
        model.decode(features, state | model.empty_state(len(PROBES), "cpu"), mode="eval")
    log_probs = (
        logits.reshape(len(PROBES), -1, logits.shape[1]).log_softmax(2).gather(2, padded(targets, 0)[:, :, None])
    )
    states = {"encoder": state["encoder_output"], "causal": decoded[0], "non_causal": decoded[1]}
    save_expected(folder, sources, targets, **states, log_probs=log_probs[:, :, 0])


def fresh(name):
    shutil.rmtree(name, ignore_errors=True)
    Path(name).mkdir()
    torch.manual_seed(0)
    return Path(name)


def main():
    """Writes into the working folder, so that no path of this machine enters a checkpoint."""
    folder = fresh("fairseq-post-norm-joined")
    shared = bpe_splitter(TEXT["en"] + TEXT["de"], folder / "bpecodes")
    fairseq_model(folder, dict.fromkeys(TEXT, shared), True, ["--share-all-embeddings"])
    folder = fresh("fairseq-pre-norm-separate")
    split = {
        language: sentencepiece_splitter(lines, folder / f"spm.{language}.model") for language, lines in TEXT.items()
    }
    flags = "--encoder-normalize-before --decoder-normalize-before --decoder-learned-pos --activation-fn gelu"
    fairseq_model(folder, split, False, [*flags.split(), "--max-source-positions=256", "--max-target-positions=256"])
    thumt_model(fresh("thumt-post-norm"), "after")
    thumt_model(fresh("thumt-pre-norm"), "before")


if __name__ == "__main__":
    main()
