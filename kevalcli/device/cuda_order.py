"""A script that prints the UUID of each GPU in the order in which CUDA numbers them.

It runs in a process of its own, since a process that has started the CUDA driver cannot fork one that uses it.
"""

import ctypes
import sys
import uuid


def main() -> None:
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *args: object) -> None:
        if code := driver[name](*args):
            sys.exit(f"{name} failed with CUDA error {code}")

    count, device, identity = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    call("cuInit", 0)
    call("cuDeviceGetCount", ctypes.byref(count))
    for ordinal in range(count.value):
        call("cuDeviceGet", ctypes.byref(device), ordinal)
        call("cuDeviceGetUuid", identity, device)
        print(f"GPU-{uuid.UUID(bytes=identity.raw)}")


if __name__ == "__main__":
    main()
