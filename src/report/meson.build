report_sources = files(
  'load.c',
  'formats/changes_text.c', 'formats/folded.c', 'formats/formats.c', 'formats/gzip.c',
  'formats/html.c', 'formats/json.c', 'formats/json_in.c', 'formats/json_out.c',
  'formats/json_reader.c', 'formats/json_writer.c', 'formats/pprof.c', 'formats/terminal.c',
  'formats/text.c',
  'analysis/build.c', 'analysis/changes.c', 'analysis/figures.c', 'analysis/findings.c',
  'analysis/groups.c', 'analysis/sites.c',
  'symbols/plumbing.c', 'symbols/stacks.c', 'symbols/symbols.c',
  'model/buffer.c', 'model/cpp_names.c', 'model/field.c', 'model/list.c', 'model/memory.c',
  'model/names.c', 'model/numbering.c', 'model/region.c', 'model/report.c', 'model/schema.c',
  'model/shell.c', 'model/str.c', 'model/tvm_names.c')

# The assembler embeds the page's files; reading and hashing them makes the build follow changes.
page_directory = meson.current_source_dir() / 'formats/page'
page_hashes = ''
foreach name : ['page.html', 'page.css', 'common.js', 'timeline.js', 'flame.js', 'tables.js']
  import('fs').read('formats/page' / name)
  page_hashes += import('fs').hash('formats/page' / name, 'md5')
endforeach
