# The built-in model `multilingual-small`. docs/models.md says how to make it again.
pair: any
predictor: FacebookAI/xlm-roberta-base
input: baseline               # [source; MT]
running_text: true
layer: 8
pooling: mean

augment:
  post_edits: 1
  faults: 0.55

adapters: {sites: 1, neck: 32}
evidence: {surface: true}     # No edit rates, so the model holds no training words.
context:
  width: 128
  contrast: true
  peaks: true

loss:
  words: 1
  gaps: 0.3
  source: 0.5
  hter: 8
  da: 0.7
  critical: 0.7
train:
  epochs: 4
  schedule: one_cycle
  learning_rate: {loguniform: [1.0e-3, 2.0e-3]}
  weight_decay: 0.01
  pair_temperature: 1
  precision: int8
  seed: {randint: [0, 999999]}

search: {trials: 4}
ensemble: {size: 4, precision: int8}
