"""The lowerings, one family of operators to a module. `armrt.cpu.lowering` lists them, and imports them on demand."""
