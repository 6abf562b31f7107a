"""Pretrained networks behind one protocol. Users' settings call them predictors."""
