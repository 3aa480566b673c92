"""The timer that spconv's tensors carry. Here it measures nothing: use PyTorch's profiler."""

from contextlib import nullcontext

__all__ = ["CUDAKernelTimer"]


class CUDAKernelTimer:
    def __init__(self, enable: bool = True) -> None:
        self.enable = False

    def namespace(self, name: str) -> nullcontext[None]:
        return nullcontext()

    def record(self, name: str, stream: int = 0) -> nullcontext[None]:
        return nullcontext()

    def get_all_pair_time(self) -> dict[str, float]:
        return {}

    @staticmethod
    def collect_by_name(name: str, res: dict[str, float]) -> dict[str, float]:
        return {path: time for path, time in res.items() if name in path.split(".")}
