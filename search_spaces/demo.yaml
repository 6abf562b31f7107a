# The whole job in a few minutes, on a small model-written sample. Its scores mean nothing.
pair: en-de
data: <sample>
predictor: google-t5/t5-small
input: forced
layer: -3
pooling: mean
pseudo_pe_model: google-t5/t5-small

adapters:
  sites: 1
  neck: [thin, same, thick]
evidence: {edit_hints: true, surface: true}
context: {width: 32, state_dropout: 0.5}

loss:
  words: {loguniform: [0.5, 2]}
  gaps: {loguniform: [0.1, 0.6]}
  source: {loguniform: [0.4, 1.5]}
  hter: {loguniform: [5, 30]}
train:
  epochs: 6
  batch_size: 8
  schedule: one_cycle
  learning_rate: {loguniform: [1.0e-3, 4.0e-3]}
  seed: {randint: [0, 999999]}
  post_edit: pseudo

search: {trials: 8, random_trials: 4, grace_epochs: 3}
ensemble: {size: 3}
