"""External programs as models: run here or on workers, or by hand on a batch queue."""
