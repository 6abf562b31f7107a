"""A file for each family of checkpoints: where its tensors lie, and how it tokenises."""

from qe_ray.backbones.families import bartlike, bert, fairseq, t5, thumt

# Importing one registers it.
__all__ = ["bartlike", "bert", "fairseq", "t5", "thumt"]
