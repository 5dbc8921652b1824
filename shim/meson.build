hook_sources = files(
  'hooks/alignment.c', 'hooks/backend.c', 'hooks/bus_errors.c', 'hooks/c_api.c', 'hooks/card.c', 'hooks/card_identity.c',
  'hooks/device.c', 'hooks/getters.c',
  'hooks/inspect.c', 'hooks/libc_calls.c', 'hooks/operators.c', 'hooks/originals.c',
  'hooks/other_malloc.c', 'hooks/parallel.c', 'hooks/patch.c', 'hooks/process.c',
  'hooks/process_calls.c', 'hooks/scan.c',
  'hooks/start.c', 'hooks/storage.c', 'hooks/workspace.c', 'hooks/wrapper.c',
  'abi/ffi.c', 'abi/layout.c', 'abi/values.c', 'abi/vtable.c',
  'arch/code.c', 'arch' / processor / 'instructions.c')
if processor == 'aarch64'
  hook_sources += files('arch/aarch64/result_call.S')
endif
