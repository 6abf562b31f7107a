# English-Chinese on a laptop, with an encoder-only predictor and no pseudo-PE.
pair: en-zh
predictor: FacebookAI/xlm-roberta-base
input: baseline               # [source; MT]
layer: -5                     # Layer 8 of 12: as good as 10, and cheaper.
pooling: mean
aligner: FacebookAI/xlm-roberta-base     # Used only where source tags must be derived from post-edits.

adapters:
  sites: 1                    # After the last feed-forward block, so a trial runs no frozen matrix.
  neck: [32, thin, 256]       # At this hidden size, `same` and `thick` would cost more than the rest of a trial.
evidence: {edit_rates: true, surface: true}
context:
  width: [96, 128]
  state_dropout: [0.2, 0.35]

loss:
  words: {loguniform: [0.5, 2]}
  gaps: {loguniform: [0.1, 0.6]}
  source: {loguniform: [0.4, 1.5]}
  hter: {loguniform: [4, 16]}
train:
  epochs: 4
  schedule: one_cycle
  learning_rate: {loguniform: [1.0e-3, 3.0e-3]}
  weight_decay: 0.01
  seed: {randint: [0, 999999]}

search: {trials: 14, random_trials: 6}
ensemble: {size: 5}
