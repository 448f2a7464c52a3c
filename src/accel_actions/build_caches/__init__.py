"""The `caches` input: compiler, JIT and model caches that outlast a job."""
