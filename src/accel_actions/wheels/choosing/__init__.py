"""Which of a project's wheels the job should get."""
