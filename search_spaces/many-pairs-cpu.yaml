# Every pair of the data in one model, with HTER, DA and tags together. Made for `qe-ray fetch wmt21 all`.
pair: any
predictor: FacebookAI/xlm-roberta-base
input: baseline               # [source; MT]
layer: -5
pooling: mean
aligner: FacebookAI/xlm-roberta-base     # Used only where source tags must be derived from post-edits.

adapters:
  sites: 1
  neck: [32, thin, 256]
evidence: {surface: true}     # No edit rates, so the ensemble holds no training words.
context:
  width: 128
  state_dropout: [0.1, 0.2]

loss:
  words: {loguniform: [0.5, 2]}
  gaps: {loguniform: [0.1, 0.6]}
  source: {loguniform: [0.4, 1.5]}
  hter: {loguniform: [4, 16]}
  da: {loguniform: [0.3, 1.5]}
train:
  epochs: 2
  schedule: one_cycle
  learning_rate: {loguniform: [1.0e-3, 3.0e-3]}
  weight_decay: 0.01
  seed: {randint: [0, 999999]}

search: {trials: 4}
ensemble:
  size: 3
  rescale: true               # Each pair had its own post-editors and raters.
