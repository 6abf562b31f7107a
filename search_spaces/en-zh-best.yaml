# The best English-Chinese that two cores can train. Frozen encoders run once each; three members adapt one in depth.
pair: en-zh
aligner: FacebookAI/xlm-roberta-base     # Used only where source tags must be derived from post-edits.

variants:
  - &frozen {predictor: FacebookAI/xlm-roberta-large, layer: 15,
             companion.predictor: sentence-transformers/LaBSE, companion.layer: 8,
             evidence.edit_rates: true, evidence.lexicon: true, adapters.sites: 1, context.state_dropout: 0.6,
             train.epochs: 6, train.schedule: one_cycle, train.precision: int8}
  - {<<: *frozen, companion.predictor: google-bert/bert-base-chinese, companion.layer: 9}
  - {<<: *frozen, predictor: sentence-transformers/LaBSE, layer: 8,
     companion.predictor: google-bert/bert-base-chinese, companion.layer: 9}
  - &deep {predictor: FacebookAI/xlm-roberta-large, layer: 17,
           companion.predictor: sentence-transformers/LaBSE, companion.layer: 8,
           evidence.edit_rates: true, evidence.lexicon: true,
           adapters.sites: 0, adapters.rank: 32, adapters.layers: 6, context.state_dropout: 0.4,
           train.epochs: 2, train.schedule: linear, train.batch_size: 24, train.beta2: 0.98, train.clip: 1}
  - {<<: *deep, predictor: google-bert/bert-base-chinese, layer: 10, train.epochs: 3}
  # Without the counts it errs elsewhere.
  - {<<: *deep, predictor: sentence-transformers/LaBSE, layer: 10, companion.predictor: null, train.epochs: 3,
     evidence.edit_rates: false, evidence.lexicon: false, context.state_dropout: 0.3}
input: baseline
running_text: true
pooling: mean

adapters:
  neck: [2, 4]                # No dropout comes before an adapter, so a wide one learns the rows by heart.
  rate_factor: {loguniform: [0.3, 0.45]}
evidence: {surface: true, character_forms: true}
context:
  width: [128, 160]
  mixed_links: true
  dropout: {uniform: [0.2, 0.3]}

loss:
  words: {loguniform: [0.7, 2]}
  gaps: {loguniform: [0.2, 0.5]}
  source: {loguniform: [1, 1.8]}
  hter: {loguniform: [5, 10]}
train:
  learning_rate: {loguniform: [1.3e-3, 1.8e-3]}
  weight_decay: {loguniform: [0.08, 0.2]}
  seed: {randint: [0, 999999]}

# One trial of each variant, none stopped early: the ensemble gains more from kinds of member than from draws.
search: {trials: 6, grace_epochs: 6}
ensemble: {size: 5, method: stack, precision: int8}
