"""What is made of a sampler's draws: summaries, diagnostics, pictures and files."""
