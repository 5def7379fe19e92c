import torch

from kevalcli.judge.measure.floor import Ceilings, Work

WORK = Work(size=1000, flops=0, dtype=torch.float32)


def test_a_cached_ceiling_is_measured_again_only_when_it_is_beaten(tmp_path):
    def floor_ms(bytes_a_ms, time_ms):
        ceilings = Ceilings(None, "a device", tmp_path)
        ceilings._bandwidth = lambda: bytes_a_ms
        return ceilings.floor_ms(WORK, time_ms)

    assert floor_ms(10, time_ms=500) == 100
    assert floor_ms(50, time_ms=500) == 100
    assert floor_ms(50, time_ms=60) == 20
    assert floor_ms(10, time_ms=5) == 20
