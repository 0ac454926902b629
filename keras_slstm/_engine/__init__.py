"""The loops that run cells over batches of sequences and trees. See `docs/engine.md`."""
