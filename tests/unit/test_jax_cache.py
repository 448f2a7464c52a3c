import random
import subprocess
import zlib

import pytest

from accel_actions.build_caches.jax import _is_whole
from tests.support.parts import part


def with_zstd(data, *options):
    return subprocess.run([part("build-tools") / "bin/zstd", *options], input=data, capture_output=True).stdout


@pytest.mark.parametrize("size", [1, 300, 70_000, 400_000])
def test_an_entry_is_whole_only_with_its_last_byte(tmp_path, size):
    chance, entry = random.Random(size), tmp_path / "entry"
    data = bytes(chance.choices(b"abcdefgh", k=size)) + bytes(size)
    sized = [f"--stream-size={len(data)}", "--no-check"]
    for whole in (zlib.compress(data), with_zstd(data), with_zstd(data, *sized)):
        for length in (len(whole), len(whole) - 1, 0, 4, *chance.sample(range(len(whole)), 5)):
            entry.write_bytes(whole[:length])
            assert _is_whole(entry) == (length == len(whole))
