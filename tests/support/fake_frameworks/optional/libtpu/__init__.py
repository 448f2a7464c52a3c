"""A stand-in for libtpu's wheel, which must be found without being imported."""

raise AssertionError("libtpu was imported")
