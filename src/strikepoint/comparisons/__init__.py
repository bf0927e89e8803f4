"""Many models on the same shots: `compare`, `score` and the papers' studies."""
