"""The levels that transforms add to values: dual numbers, the tape, and batches."""
