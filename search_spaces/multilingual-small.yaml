# One stage of the built-in model `multilingual-small`. docs/models.md says how to make it again.
pair: any
dev_share: 0                  # Dev has a few pairs, with enough rows of each. The others are for training alone.
predictor: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
input: optional_pe
running_text: true
layer: 12
apart_layers: 8               # It was made to read one text at a time.
pooling: mean
whiten: true

adapters: {sites: 0, rank: 32, layers: 12}
evidence: {surface: true, optional_hints: true}
context:
  width: 128
  contrast: true
  peaks: true
  dropout: 0.05
  state_dropout: 0.05

loss:
  errors: 4
  mqm: 0.6
  pairwise: 0.6
  da: 0.4
  hter: 4
  critical: 0.4
  words: 1.2
  gaps: 0.6
  source: 0.5
  balance_classes: false
train:
  epochs: 1
  batch_tokens: 1400
  eval_steps: 600
  schedule: linear
  learning_rate: 1.2e-3
  beta2: 0.98
  clip: 1
  pair_temperature: 1
  cache_trunks: false

search: {trials: 1}
ensemble: {size: 1}
