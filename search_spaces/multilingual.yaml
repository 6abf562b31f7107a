# The built-in model `multilingual`. docs/models.md says how to make it again.
pair: any
predictor: FacebookAI/xlm-roberta-large
input: baseline               # [source; MT]
running_text: true
layer: 17
pooling: mean
whiten: true

augment:
  post_edits: 1
  faults: 0.55

adapters:
  sites: 1
  neck: [16, 32]
evidence: {surface: true}     # No edit rates, so the model holds no training words.
context:
  width: 128
  contrast: true
  peaks: true
  dropout: 0.15
  state_dropout: {uniform: [0.33, 0.45]}

loss:
  words: {loguniform: [1.6, 2.6]}
  gaps: {loguniform: [0.3, 0.5]}
  source: {loguniform: [0.4, 0.7]}
  hter: {loguniform: [6, 10]}
  da: {loguniform: [0.6, 0.9]}
  critical: {loguniform: [0.9, 1.4]}
train:
  epochs: 6
  schedule: one_cycle
  learning_rate: {loguniform: [1.2e-3, 1.8e-3]}
  weight_decay: 0.05
  pair_temperature: 1         # Most pairs have only a few hundred rows, which would be learnt by heart.
  precision: int8
  seed: {randint: [0, 999999]}

# The package has room for four members, and every trial becomes one.
search: {trials: 4, grace_epochs: 6}
ensemble: {size: 4, precision: int8}
