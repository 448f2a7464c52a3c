import torch

torch.npu = torch.cuda
