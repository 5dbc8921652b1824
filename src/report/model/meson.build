model_sources = files(
  'buffer.c', 'cpp_names.c', 'field.c', 'list.c', 'memory.c', 'names.c', 'numbering.c', 'region.c',
  'report.c', 'schema.c', 'shell.c', 'str.c', 'tvm_names.c')
