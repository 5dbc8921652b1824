// The data, shared helpers, and the top of the page. Text is only ever set as text.
const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);

function make(parent, tag, text, className) {
  const element = parent.appendChild(document.createElement(tag));
  if (text != null) element.textContent = text;
  if (className) element.className = className;
  return element;
}

function size(bytes) {
  if (bytes == null) return "unknown";
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 1023.95; unit++) bytes /= 1024;
  return `${bytes.toFixed(unit ? 1 : 0)} ${units[unit]}`;
}

function notice(kind, message, className) {
  const line = make(byId("findings"), "p", null, `notice ${className}`);
  make(line, "strong", kind);
  line.append(message);
}

function total(name, bytes) {
  const tile = make(byId("totals"), "div");
  make(tile, "dt", name);
  make(tile, "dd", size(bytes));
}

{
  const state = report.finished ? "finished" : report.running ? "running" : "killed or left by _exit";
  document.title = `tvmem: ${report.command}`;
  byId("command").textContent = report.command;
  byId("process").textContent =
    `pid ${report.pid}, ${state}; allocator ${report.allocator}, workspace ${report.workspace_allocator}`;
  for (const finding of report.findings) notice(finding.kind, finding.message, "finding");
  if (!report.findings.length) {
    notice("No findings", report.sites.length ? "Nothing looks like a leak or a growing pool." : "Nothing was recorded.", "");
  }
  for (const warning of report.warnings) notice("warning", warning, "");

  const totals = report.totals;
  total("Peak in use", totals.peak_bytes);
  for (const device of report.devices ?? []) total(`Peak on ${device.name}`, device.peak_bytes);
  total("Most held", totals.peak_held_bytes);
  total("Peak RSS", totals.peak_rss_bytes);
  total("In use at the end", totals.live_bytes);
  total("Idle at the end", totals.idle_bytes);
  total("Other at the end", totals.other_bytes);
}
