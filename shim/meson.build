hook_sources = files(
  'hooks/alignment.c', 'hooks/c_api.c', 'hooks/device.c', 'hooks/libc_calls.c',
  'hooks/operators.c', 'hooks/originals.c', 'hooks/parallel.c', 'hooks/patch.c', 'hooks/scan.c',
  'hooks/start.c', 'hooks/storage.c', 'hooks/workspace.c',
  'abi/ffi_version.c', 'abi/layout.c', 'abi/values.c',
  'arch/code.c')
