"""Sharing a host's devices between jobs."""
