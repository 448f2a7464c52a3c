"""The code that may run as root. It imports only the standard library and its neighbours; see `elevation`."""
