# Each file is compiled once for each target that lists it. A target inherits, from those listed before
# it, the kernels that it does not have itself.
every_target = ['map_f32', 'map_convert', 'gemm_f32', 'winograd_f32', 'depthwise_f32']
every_target += ['copy', 'fourier', 'frame', 'normalize', 'pool', 'reduce', 'resize_f32', 'search', 'suppress']
every_target += ['attention', 'digest', 'grid_sample', 'rotary']
every_target += ['gemm_narrow_bf16', 'gemm_narrow_f16']
integer_products = ['gemm_i8', 'depthwise_i8', 'blockwise', 'blockwise_inputs']
every_target += integer_products + ['map_i8', 'pool_i8', 'stage_i8']
vector_targets = every_target + ['gemm_i16', 'winograd_i8']
half_precision = ['gemm_f16', 'gemm_f16_in_order', 'depthwise_f16', 'map_f16', 'pool_f16', 'resize_f16', 'winograd_f16']
half_precision += ['attention_f16']

# zig spells features its own way, so a cross file may replace these flags.
dot_flags = meson.get_external_property('neon_dot_flags', ['-march=armv8.2-a+dotprod+fp16'])
i8mm_flags = meson.get_external_property('neon_i8mm_flags', ['-march=armv8.2-a+dotprod+fp16+i8mm'])
neon32_flags = meson.get_external_property('neon32_flags', ['-march=armv7-a', '-mfpu=neon-vfpv4'])

# The baseline of 32-bit Arm has no vectors, so clang cannot follow a hint to use them.
scalar_flags = meson.get_compiler('c').get_supported_arguments('-Wno-pass-failed')

targets = [['scalar', scalar_flags, every_target + ['map_scalar', 'float64']]] + {
  'x86_64': [['avx2', ['-DSIMD_AVX2', '-mavx2', '-mfma', '-mf16c'], vector_targets + ['map_scalar', 'gemm_i7']]],
  'aarch64': [
    ['neon', ['-DSIMD_NEON'], vector_targets + ['gemm_in_order', 'gemm_i8_a53']],
    ['neon_dot', ['-DSIMD_NEON'] + dot_flags, integer_products + ['gemm_i8_in_order'] + half_precision],
    ['neon_i8mm', ['-DSIMD_NEON'] + i8mm_flags, ['gemm_i8', 'blockwise', 'blockwise_inputs']],
  ],
  'arm': [['neon32', ['-DSIMD_NEON'] + neon32_flags, vector_targets]],
}.get(host_machine.cpu_family(), [])

micro_libraries = []
micro_files = []
foreach target : targets
  name = target[0]
  sources = []
  foreach file : target[2]
    sources += file + '.c'
    micro_files += f'X(@name@, @file@)'
  endforeach
  if sources.length() > 0
    micro_libraries += static_library(
      name,
      sources,
      c_args: ['-DTARGET=' + name, '-ffp-contract=off', '-fno-math-errno'] + target[1],
      gnu_symbol_visibility: 'hidden',
      pic: true,
    )
  endif
endforeach
