# English-German on a laptop. The predictor runs once; each trial trains one adapter and a small context layer.
pair: en-de
predictor: google-t5/t5-base  # t5-small is three times as fast, with `layer: -3`.
input: forced                 # The predictor is made to produce the MT, which shows what surprises it.
layer: -5                     # The top layers are busy with the next word; this one says more about the current.
pooling: mean
pseudo_pe_model: google-t5/t5-base       # Used only for splits that have no .ppe.
aligner: FacebookAI/xlm-roberta-base     # Used only where source tags must be derived from post-edits.

adapters:
  sites: 1                    # After the last feed-forward block, so a trial runs no frozen matrix.
  neck: [32, thin, 256]       # At this hidden size, `same` and `thick` would cost more than the rest of a trial.
evidence: {edit_hints: true, edit_rates: true, surface: true}
context:
  width: [96, 128]
  state_dropout: [0.2, 0.35, 0.5]

loss:
  words: {loguniform: [0.5, 2]}
  gaps: {loguniform: [0.1, 0.6]}
  source: {loguniform: [0.4, 1.5]}
  hter: {loguniform: [5, 30]}
train:
  epochs: 3
  schedule: one_cycle
  learning_rate: {loguniform: [1.0e-3, 4.0e-3]}
  weight_decay: 0.01
  seed: {randint: [0, 999999]}
  post_edit: pseudo           # Trained on human post-edits, the model would trust a weak pseudo-PE too much.
  precision: int8             # For the frozen predictor, on a CPU that gains by it. Selection and prediction use fp32.

search: {trials: 28}
ensemble: {size: 14}
