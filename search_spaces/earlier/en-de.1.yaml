# The paper's recipe for English-German, for a GPU cluster. en-de-plus has our additions switched on.
pair: en-de
predictor: facebook/wmt19-en-de           # fairseq's WMT19 model, as in the paper. Its .pt file works too.
input: peaqe                              # Encoder: [source; post-edit]. Decoder: [source; MT], with no causal mask.
# The paper's pseudo-PEs came from Google Translate. A .ppe from any system takes precedence over this model.
pseudo_pe_model: facebook/wmt19-en-de
aligner: FacebookAI/xlm-roberta-base      # Used only where source tags must be derived from post-edits.

adapters:
  sites: all                              # After self-attention and after the FFN, in every layer of both stacks.
  neck: [thin, same, thick]               # The paper's three sizes; thick was its best.

loss:                                     # The paper weights each task but gives no values, so they are searched.
  words: {loguniform: [0.5, 2]}
  gaps: {loguniform: [0.1, 2]}
  source: {loguniform: [0.3, 2]}
  hter: {loguniform: [1, 20]}
  hter_error: squared                     # As the paper's text says; its equation 8 has `absolute`.
  balance_classes: true                   # Cross entropy weighted by inverse class frequency.
train:                                    # The paper's: Adam at 1e-4 with no schedule, batches of 32, up to 5 epochs.
  learning_rate: 1.0e-4
  schedule: constant
  batch_size: 32
  epochs: 5
  seed: {randint: [0, 999999]}            # Members differ by seed too.
  post_edit: human                        # Pseudo-PEs stand in only at prediction. With a weak one, use `pseudo`.

search: {trials: 56}                      # Four trials for each member.
ensemble: {size: 14}                      # The paper's number of models.
resources: {cpus: 1, gpus: auto}          # A whole GPU a trial. With 0.5, two trials share one.
