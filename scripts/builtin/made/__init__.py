"""Fluent translations with one made fault, beside their good twins and harmless changes."""
