"""Pretrained models behind one protocol, a file a family; translation and word alignment with them."""
