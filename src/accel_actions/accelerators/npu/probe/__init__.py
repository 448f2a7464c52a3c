"""The check of Ascend's driver. It runs in a child as the package `probe`, so it imports its own parts relatively."""
