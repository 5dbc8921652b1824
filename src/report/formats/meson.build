formats_sources = files(
  'changes_text.c', 'folded.c', 'formats.c', 'groups_text.c', 'gzip.c', 'html.c', 'json.c',
  'json_in.c', 'json_out.c', 'json_reader.c', 'json_writer.c', 'phases_text.c', 'pprof.c',
  'processes_text.c', 'rss_text.c', 'terminal.c', 'text.c', 'totals_text.c')

# The assembler embeds the page's files; reading and hashing them makes the build follow changes.
page_directory = meson.current_source_dir() / 'page'
page_hashes = ''
foreach name : ['page.html', 'page.css', 'common.js', 'summary.js', 'timeline.js', 'flame.js',
                'tables.js', 'phases.js']
  import('fs').read('page' / name)
  page_hashes += import('fs').hash('page' / name, 'md5')
endforeach
