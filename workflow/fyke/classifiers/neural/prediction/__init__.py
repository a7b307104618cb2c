"""From the logits of a trained network to predictions on the taxonomy."""
