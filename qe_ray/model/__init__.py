"""The QE model: predictors, their inputs, evidence, adapters, heads and loss; also translation and word alignment."""
