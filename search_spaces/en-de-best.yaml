# The best English-German that two cores can train. Frozen members are strongest alone; deep ones err elsewhere.
pair: en-de
pseudo_pe_model: google-t5/t5-base       # Used only for splits that have no .ppe.
adapted_pe:                              # Learns to write as the post-editors do, for a second pseudo-PE.
  model: google-t5/t5-base
  learning_rate: 5.0e-4
aligner: FacebookAI/xlm-roberta-base     # Used only where source tags must be derived from post-edits.

variants:
  - &frozen {predictor: google-t5/t5-large, input: forced, layer: 16,
             companion.predictor: FacebookAI/xlm-roberta-large, companion.layer: 18,
             adapters.sites: 1, context.state_dropout: 0.65,
             train.epochs: 8, train.schedule: one_cycle, train.precision: int8}
  - {<<: *frozen, companion.predictor: null}
  - {<<: *frozen, predictor: google-t5/t5-base, layer: 8}
  - {<<: *frozen, predictor: FacebookAI/xlm-roberta-large, input: baseline, running_text: true, layer: 18,
     companion.predictor: null}
  - &deep {predictor: FacebookAI/xlm-roberta-large, input: baseline, running_text: true, layer: 17,
           adapters.sites: 0, adapters.rank: 32, adapters.layers: 6, context.state_dropout: 0.4,
           train.epochs: 2,          # A third would learn the rows by heart.
           train.schedule: linear, train.batch_size: 24, train.beta2: 0.98, train.clip: 1}
  - {<<: *deep, predictor: google-t5/t5-base, input: forced, running_text: false, layer: 8, adapters.layers: 4}
pooling: mean

adapters:
  neck: [1, 2]                # No dropout comes before an adapter, so a wide one learns the rows by heart.
  rate_factor: {loguniform: [0.2, 0.35]}
evidence: {edit_hints: true, adapted_hints: true, edit_rates: true, lexicon: true, surface: true}
context:
  width: [128, 160]
  mixed_links: true
  dropout: {uniform: [0.22, 0.32]}

loss:
  words: {loguniform: [0.7, 2]}
  gaps: {loguniform: [0.2, 0.5]}
  source: {loguniform: [0.8, 2]}
  hter: {loguniform: [6, 16]}
train:
  learning_rate: {loguniform: [1.5e-3, 2.5e-3]}
  weight_decay: {loguniform: [0.1, 0.4]}
  seed: {randint: [0, 999999]}
  post_edit: pseudo

# One trial of each variant, none stopped early: the ensemble gains more from kinds of member than from draws.
search: {trials: 6, grace_epochs: 8}
ensemble: {size: 6, method: stack, precision: int8}
