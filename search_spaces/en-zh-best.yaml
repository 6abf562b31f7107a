# The best English-Chinese that two cores can train. Two encoders run once each, and the members read one or both.
pair: en-zh
aligner: FacebookAI/xlm-roberta-base     # Used only where source tags must be derived from post-edits.

variants:
  - &large {predictor: FacebookAI/xlm-roberta-large, layer: 15, evidence.edit_rates: true, evidence.lexicon: true}
  - {<<: *large, companion.predictor: FacebookAI/xlm-roberta-base, companion.layer: 8}
  - {<<: *large, predictor: FacebookAI/xlm-roberta-base, layer: 8}
  - {<<: *large, evidence.edit_rates: false, evidence.lexicon: false}    # Weaker alone, but it errs elsewhere.
input: baseline
running_text: true
pooling: mean

adapters:
  sites: 1
  neck: [2, 8]                # No dropout comes before an adapter, so a wide one learns the rows by heart.
evidence: {surface: true, character_forms: true}
context:
  width: [128, 160]
  mixed_links: true
  dropout: {uniform: [0.2, 0.3]}
  state_dropout: [0.4, 0.5, 0.6]

loss:
  words: {loguniform: [0.7, 2]}
  gaps: {loguniform: [0.2, 0.5]}
  source: {loguniform: [0.5, 1.5]}
  hter: {loguniform: [5, 14]}
train:
  epochs: 6
  schedule: one_cycle
  learning_rate: {loguniform: [1.5e-3, 2.5e-3]}
  weight_decay: {loguniform: [0.05, 0.2]}
  seed: {randint: [0, 999999]}
  precision: int8

search: {trials: 10, grace_epochs: 5}
ensemble: {size: 5, method: stack, precision: int8}
