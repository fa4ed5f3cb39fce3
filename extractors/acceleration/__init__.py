"""Quicker ways to run a pretrained network: an inference engine, int8 and Winograd."""
