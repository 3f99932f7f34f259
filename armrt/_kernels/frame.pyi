from armrt.tensor import Array

LINE_SCALE: int

def convert(sources: list[tuple[Array, int, list[float]]], window: Array, emitter: int, mixes: bytes) -> None: ...
