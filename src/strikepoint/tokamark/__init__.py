"""The TokaMark benchmark: its signals, splits, preprocessing, windows and score."""
