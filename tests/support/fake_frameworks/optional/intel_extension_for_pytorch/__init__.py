"""A stand-in for Intel's extension, which gives an older torch its XPUs."""

import torch

__version__ = "2.1.10+xpu"
torch.settings["devices"] = 1
