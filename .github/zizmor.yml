rules:
  unpinned-uses:
    config:
      policies:
        "org/accel-actions/*": ref-pin # the examples follow our own major tag
        "*": hash-pin
