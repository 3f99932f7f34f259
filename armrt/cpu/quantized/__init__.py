"""The integer kernels' share of lowering. docs/quantization.md describes the arithmetic."""
