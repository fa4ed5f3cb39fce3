"""Where work can run side by side. A place holds one worker, and is some cores or a share of a GPU."""

from collections.abc import Sequence

from scmm.pipeline.runtime.resources import gpu_memory, training_threads, worker_count

_BYTES_A_SHARE = 2 << 30  # for CUDA's context, the features and a small network


def places_on(devices: Sequence[str], shared: bool = True) -> list[str]:
    """Each one's device. The GPUs take turns, so that the first few places are spread evenly too.

    A step of a small network waits for its one thread and not for the GPU, so there are no more places than cores.
    Unless the devices are `shared`, each is one place, and so is the CPU.
    """
    if list(devices) == ["cpu"]:
        return ["cpu"] * (training_threads() if shared else 1)
    cores = worker_count()
    room = {device: max(1, gpu_memory(device) // _BYTES_A_SHARE) if shared else 1 for device in devices}
    places = [device for share in range(cores) for device in devices if share < room[device]]
    return places[:cores]
