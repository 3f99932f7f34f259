/* How a file of micro-kernels offers them. Each file is compiled once a target, and ends with
 *
 *   KERNELS(file_name, KERNEL("name", function, rows, columns, depth) KERNEL(...) ...)
 *
 * The three numbers are the tile geometry that packing must follow, or 0 where there is none. */
#pragma once

typedef struct {
  const char *name;
  void (*function)(void);
  int rows, columns, depth;
} micro_kernel;

#define KERNEL(name, function, rows, columns, depth) {name, (void (*)(void))function, rows, columns, depth},
#define KERNELS(file, ...) const micro_kernel TABLE_NAME(TARGET, file)[] = {__VA_ARGS__{0}};
#define TABLE_NAME(target, file) JOIN_NAMES(target, file)
#define JOIN_NAMES(target, file) target##_##file
