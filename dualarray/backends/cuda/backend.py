from dualarray.backends.protocol import DeviceError


def open_backend(index):
    raise DeviceError("no")
