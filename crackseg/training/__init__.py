"""Experiments: their configs, the LightningModule, callbacks and run folders."""
