"""The phases of setup-accelerator."""
