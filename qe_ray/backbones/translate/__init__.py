"""Translating with a backbone, and fine-tuning it to do so."""
