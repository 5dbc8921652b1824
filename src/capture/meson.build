capture_sources = files(
  'embedded_libunwind.c', 'frame_layout.c', 'memo.c', 'own_stack.c', 'python.c', 'python_exit.c',
  'python_thread.c', 'stack.c', 'walk.c')
