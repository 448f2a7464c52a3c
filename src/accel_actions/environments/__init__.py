"""Python environments: making them, keeping them between jobs, and installing into them."""
