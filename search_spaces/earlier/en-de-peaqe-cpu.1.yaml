# A run that began with this version of the preset goes on with it.
pair: en-de
predictor: google-t5/t5-small
input: peaqe
pseudo_pe_model: google-t5/t5-base       # Used only for splits that have no .ppe.
aligner: FacebookAI/xlm-roberta-base     # Used only where source tags must be derived from post-edits.

adapters:
  sites: all
  neck: [32, thin, 128]       # `same` and `thick` would cost more than the frozen layers between them.

loss:
  words: {loguniform: [0.8, 1.5]}
  gaps: {loguniform: [0.2, 0.5]}
  source: {loguniform: [0.5, 1.0]}
  hter: {loguniform: [10, 30]}  # One value a sentence, so it needs weight to be heard beside the tags.
train:
  epochs: 1
  batch_size: 16              # One epoch has to do, so it gets more and larger steps than the paper's five.
  schedule: one_cycle
  learning_rate: {loguniform: [3.0e-4, 6.0e-4]}
  seed: {randint: [0, 999999]}
  post_edit: pseudo           # The paper trains on human post-edits, but its pseudo-PE was far stronger.

search: {trials: 4}
ensemble: {size: 3}
