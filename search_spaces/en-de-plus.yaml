# The en-de recipe with our additions, for a GPU cluster. Those were tuned on the CPU presets, not on this predictor.
pair: en-de
predictor: facebook/wmt19-en-de           # fairseq's WMT19 model, as in the paper. Its .pt file works too.
# The paper's pseudo-PEs came from Google Translate. A .ppe from any system takes precedence over this model.
pseudo_pe_model: facebook/wmt19-en-de
adapted_pe:                               # Learns to write as the post-editors do, for a second pseudo-PE.
  model: facebook/wmt19-en-de
  folds: 4
  learning_rate: 5.0e-5                   # T5's weights are large, and the default rate is for those.
aligner: FacebookAI/xlm-roberta-base      # Used only where source tags must be derived from post-edits.

variants:                                 # All kinds of trial go into one search and one ensemble.
  - input: peaqe                          # The paper's model.
    adapters.sites: all
    train.learning_rate: 2.0e-4
    train.epochs: 6
  - input: forced                         # Log-probabilities of the MT, on a trunk that is computed once.
    adapters.sites: 1
    layer: -3
    train.learning_rate: 2.0e-3
    train.epochs: 6
  - &deep                                 # The same with low-rank adapters, which soon learn the rows by heart.
    input: forced
    adapters: {sites: 0, rank: 32, layers: 4}
    layer: -3
    train: {learning_rate: 2.0e-3, epochs: 2, beta2: 0.98, clip: 1}
  - {<<: *deep, input: peaqe}
companion:                                # Frozen, and computed once. Its states and links join the predictor's.
  predictor: FacebookAI/xlm-roberta-large
  layer: 18
pooling: mean                             # All of a word's subwords, not the first alone.
adapters:
  neck: [thin, same, thick]
  scale_rate: true                        # Else a rate that suits a thin neck wrecks a thick one.
  rate_factor: {loguniform: [0.2, 0.35]}
evidence:                                 # Told to the heads beside the predictor's states.
  edit_hints: true
  adapted_hints: true
  edit_rates: true
  lexicon: true
  surface: true
context:                                  # Lets words see their neighbours and their links on the other side.
  width: 128
  mixed_links: true
  dropout: 0.25
  state_dropout: [0.35, 0.6]

loss:
  words: {loguniform: [0.5, 2]}
  gaps: {loguniform: [0.1, 0.6]}
  source: {loguniform: [0.4, 1.5]}
  hter: {loguniform: [5, 30]}
train:
  schedule: one_cycle                     # Ends near 0, so the last epoch is usually the best.
  weight_decay: 0.1
  seed: {randint: [0, 999999]}
  post_edit: pseudo                       # Training sees the same kind of post-edit as prediction.

search: {trials: 56}                      # Four trials for each member.
ensemble: {size: 14, method: stack}       # Members are picked and weighted per task.
resources: {cpus: 1, gpus: auto}          # Trials share a large GPU where they fit. With 1, each has its own.
