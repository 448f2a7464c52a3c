"""These run in the job's Python, like those in probes/frameworks, and may import only from `probes`."""
