"""Finding, choosing, downloading and checking wheels."""
