"""Quicker ways to run a pretrained network: an inference engine, and int8."""
