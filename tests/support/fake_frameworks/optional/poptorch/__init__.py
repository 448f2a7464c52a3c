"""A stand-in for PopTorch."""

import torch

__version__ = "3.3.0+1000"


def inferenceModel(module):
    torch.cuda.init()
    return module.forward
