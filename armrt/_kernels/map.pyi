from armrt._kernels import Kernel

def map(arguments: dict[str, object]) -> Kernel: ...  # noqa: A001
