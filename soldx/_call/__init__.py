"""The batched call: arrays in, one launch, arrays out."""
