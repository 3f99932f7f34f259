"""The native code: Cython loop nests and the program that runs them, over C micro-kernels.

Nothing here checks what a kernel is given. `armrt.cpu` does, and is the only caller.
"""

Kernel = tuple[int, bytes]
"""The address of a task function, and the bytes of its arguments. See step.pxd."""
