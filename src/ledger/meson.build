# In the preloaded library alone.
writer_sources = files('index.c', 'intern.c', 'warnings.c', 'writer.c')

# In the tool alone.
reader_sources = files(
  'amend.c', 'contents.c', 'editing.c', 'marking.c', 'neighbours.c', 'peak.c', 'phase_list.c',
  'reader.c', 'validity.c', 'version1.c', 'version2.c')
