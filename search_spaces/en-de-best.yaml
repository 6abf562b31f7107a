# The best English-German that two cores can train. Two predictors run once each, and the members read one or both.
pair: en-de
pseudo_pe_model: google-t5/t5-base       # Used only for splits that have no .ppe.
adapted_pe: {model: google-t5/t5-small}  # Learns to write as the post-editors do, for a second pseudo-PE.
aligner: FacebookAI/xlm-roberta-base     # Used only where source tags must be derived from post-edits.

variants:
  - &both {predictor: google-t5/t5-base, input: forced, layer: 8,
           companion.predictor: FacebookAI/xlm-roberta-large, companion.layer: 18}
  - *both                     # The strongest, so it has twice the turns. The others err elsewhere.
  - {predictor: google-t5/t5-base, input: forced, layer: 8}
  - {predictor: FacebookAI/xlm-roberta-large, input: baseline, running_text: true, layer: 18}
pooling: mean

adapters:
  sites: 1
  neck: [1, 2]                # No dropout comes before an adapter, so a wide one learns the rows by heart.
evidence: {edit_hints: true, adapted_hints: true, edit_rates: true, lexicon: true, surface: true}
context:
  width: [128, 160]
  mixed_links: true
  dropout: {uniform: [0.25, 0.35]}
  state_dropout: [0.55, 0.65, 0.7]

loss:
  words: {loguniform: [0.7, 2]}
  gaps: {loguniform: [0.2, 0.5]}
  source: {loguniform: [0.6, 2]}
  hter: {loguniform: [6, 20]}
train:
  epochs: 8
  schedule: one_cycle
  learning_rate: {loguniform: [1.5e-3, 2.5e-3]}
  weight_decay: {loguniform: [0.1, 0.4]}
  seed: {randint: [0, 999999]}
  post_edit: pseudo
  precision: int8

# Few, long trials: the ensemble gains more from kinds of member than from draws.
search: {trials: 8, grace_epochs: 8}
ensemble: {size: 6, method: stack, precision: int8}
