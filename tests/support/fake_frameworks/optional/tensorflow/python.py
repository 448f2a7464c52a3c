from contextlib import nullcontext
from types import SimpleNamespace

import tensorflow as tf

if tf.settings.get("kind") == "IPU":
    _config = SimpleNamespace(configure_ipu_system=tuple)
    _strategy = SimpleNamespace(scope=nullcontext, run=lambda body, args: body(*args))
    ipu = SimpleNamespace(
        config=SimpleNamespace(IPUConfig=lambda: _config), ipu_strategy=SimpleNamespace(IPUStrategy=lambda: _strategy)
    )
