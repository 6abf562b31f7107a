# The best English-Chinese that two cores can train. Frozen encoders run once each; two members adapt XLM-R in depth.
pair: en-zh
aligner: FacebookAI/xlm-roberta-base     # Used only where source tags must be derived from post-edits.

variants:
  - &frozen {predictor: FacebookAI/xlm-roberta-large, layer: 15, evidence.edit_rates: true, evidence.lexicon: true,
             adapters.sites: 1, context.state_dropout: 0.6,
             train.epochs: 6, train.schedule: one_cycle, train.precision: int8}
  - {<<: *frozen, companion.predictor: FacebookAI/xlm-roberta-base, companion.layer: 8}
  - {<<: *frozen, companion.predictor: sentence-transformers/LaBSE, companion.layer: 8}
  - {<<: *frozen, predictor: FacebookAI/xlm-roberta-base, layer: 8,
     companion.predictor: sentence-transformers/LaBSE, companion.layer: 8}
  - &deep {predictor: FacebookAI/xlm-roberta-large, layer: 17, evidence.edit_rates: true, evidence.lexicon: true,
           adapters.sites: 0, adapters.rank: 32, adapters.layers: 6, context.state_dropout: 0.3,
           train.epochs: 2, train.schedule: linear, train.batch_size: 24, train.beta2: 0.98, train.clip: 1}
  # It has the trunk of the last. Without the counts it errs elsewhere.
  - {<<: *deep, layer: 16, adapters.layers: 5, evidence.edit_rates: false, evidence.lexicon: false}
input: baseline
running_text: true
pooling: mean

adapters:
  neck: [2, 8]                # No dropout comes before an adapter, so a wide one learns the rows by heart.
  rate_factor: {loguniform: [0.3, 0.45]}
evidence: {surface: true, character_forms: true}
context:
  width: [128, 160]
  mixed_links: true
  dropout: {uniform: [0.2, 0.3]}

loss:
  words: {loguniform: [0.7, 2]}
  gaps: {loguniform: [0.2, 0.5]}
  source: {loguniform: [0.7, 1.5]}
  hter: {loguniform: [6, 14]}
train:
  learning_rate: {loguniform: [1.5e-3, 2.2e-3]}
  weight_decay: {loguniform: [0.1, 0.3]}
  seed: {randint: [0, 999999]}

# One trial of each variant, none stopped early: the ensemble gains more from kinds of member than from draws.
search: {trials: 6, grace_epochs: 6}
ensemble: {size: 5, method: stack, precision: int8}
