from types import SimpleNamespace

import torch

xla_model = SimpleNamespace(
    get_xla_supported_devices=lambda: [f"xla:{index}" for index in range(torch.cuda.device_count())],
    xla_device_hw=lambda device: torch.settings.get("xla_hardware", "TPU"),
)
