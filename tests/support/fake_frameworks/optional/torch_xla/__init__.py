"""A stand-in for torch_xla. `xla_hardware` in FAKE_TORCH is what XLA really runs on."""

__version__ = "2.9.0"
