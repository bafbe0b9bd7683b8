"""Azure's common VM sizes, with the nominal figures of Microsoft's pages for each series."""

from typing import NamedTuple

from packer._model.units import GIB


class VmSize(NamedTuple):
    """A VM size. Sizes are bytes, and ``retired`` says when Azure withdrew it."""

    name: str
    gpus: int
    gpu_memory: int
    cpus: int
    memory: int
    retired: str | None


def _series(
    gpu_memory: int, sizes: dict[str, tuple[int, int, int]], retired: str | None = None
) -> list[VmSize]:
    """Return the sizes of a series. ``sizes`` gives GPUs, CPUs and memory in GB for each."""
    return [
        VmSize(f"Standard_{name}", gpus, gpu_memory * GIB, cpus, memory * GIB, retired)
        for name, (gpus, cpus, memory) in sizes.items()
    ]


_ALL = [
    *_series(12, {f"NC{6 * n}": (n, 6 * n, 56 * n) for n in (1, 2, 4)}, "2023"),
    *_series(16, {f"NC{6 * n}s_v2": (n, 6 * n, 112 * n) for n in (1, 2, 4)}, "2023"),
    *_series(24, {f"ND{6 * n}s": (n, 6 * n, 112 * n) for n in (1, 2, 4)}, "2023"),
    *_series(8, {f"NV{6 * n}": (n, 6 * n, 56 * n) for n in (1, 2, 4)}, "2023"),
    *_series(16, {f"NC{6 * n}s_v3": (n, 6 * n, 112 * n) for n in (1, 2, 4)}, "September 2025"),
    *_series(16, {"NC24rs_v3": (4, 24, 448)}, "September 2025"),
    *_series(16, {"NC4as_T4_v3": (1, 4, 28), "NC8as_T4_v3": (1, 8, 56)}),
    *_series(16, {"NC16as_T4_v3": (1, 16, 110), "NC64as_T4_v3": (4, 64, 440)}),
    *_series(80, {f"NC{24 * n}ads_A100_v4": (n, 24 * n, 220 * n) for n in (1, 2, 4)}),
    *_series(94, {"NC40ads_H100_v5": (1, 40, 320), "NC80adis_H100_v5": (2, 80, 640)}),
    *_series(24, {f"NV{36 * n}ads_A10_v5": (n, 36 * n, 440 * n) for n in (1, 2)}),
    *_series(32, {"ND40rs_v2": (8, 40, 672)}),
    *_series(40, {"ND96asr_v4": (8, 96, 900)}),
    *_series(80, {"ND96amsr_A100_v4": (8, 96, 1900), "ND96isr_H100_v5": (8, 96, 1900)}),
    *_series(141, {"ND96isr_H200_v5": (8, 96, 1850)}),
    *_series(0, {f"DS{n + 1}_v2": (0, 2**n, 7 * 2 ** (n - 1)) for n in (1, 2, 3, 4)}),
    *_series(0, {f"F{n}s_v2": (0, n, 2 * n) for n in (2, 4, 8, 16, 32, 48, 64, 72)}),
    *_series(0, {f"D{n}s_v3": (0, n, 4 * n) for n in (2, 4, 8, 16, 32, 48, 64)}),
    *_series(0, {f"E{n}s_v3": (0, n, min(432, 8 * n)) for n in (2, 4, 8, 16, 32, 48, 64)}),
]
VM_SIZES = {size.name.lower(): size for size in _ALL}


def vm_size(name: str) -> VmSize | None:
    name = name.lower()
    return VM_SIZES.get(name) or VM_SIZES.get(f"standard_{name}")
