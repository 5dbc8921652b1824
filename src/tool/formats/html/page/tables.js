// Sortable tables that show a page of rows at a time.
function showTables() {
  const bytes = (title, key) => ({ title, key, format: size });
  const words = (title, key) => ({ title, key });
  const count = (title, key) => ({ title, key, format: (value) => value?.toLocaleString("en") });
  const allocations = count("Allocations", "allocations");
  const blocks = count("Blocks at peak", "blocks_at_peak");
  const atPeak = bytes("At peak", "bytes_at_peak");
  const inUse = bytes(report.phase ? "At its end" : "Still live", "live_bytes");
  const atWorkEnd = views.sites.some((site) => site.bytes_at_work_end != null) && !report.running
    ? [bytes("When the work ended", "bytes_at_work_end")] : [];
  const growth = chosen ? [{ title: "Growth", key: "growth_bytes", format: change }] : [];
  const largest = bytes("Largest ever", "largest_bytes");

  const stackCell = (cell, site) => {
    const details = make(cell, "details");
    make(details, "summary", site.name);
    details.addEventListener("toggle", () => {
      const list = make(details, "ol");
      for (const id of site.path.slice(1).reverse()) make(list, "li", names[id]);
    }, { once: true });
  };

  // Returns a function that replaces the rows. A table that has none is left out.
  const table = (id, columns, rows, pageRows) => {
    const element = make(byId(id), "table");
    const head = make(make(element, "thead"), "tr");
    const body = make(element, "tbody");
    const more = make(byId(id), "button", null, "more");
    let order = columns.find((column) => column.key === atPeak.key);
    let direction = -1;
    let limit = pageRows;

    const compare = ({ [order.key]: a }, { [order.key]: b }) =>
      direction * (order.format ? a - b : (a ?? "") < (b ?? "") ? -1 : (a ?? "") > (b ?? "") ? 1 : 0);

    const render = () => {
      for (const [i, column] of columns.entries()) {
        head.children[i].setAttribute("aria-sort", column !== order ? "none" : direction < 0 ? "descending" : "ascending");
      }
      body.replaceChildren();
      for (const row of [...rows].sort(compare).slice(0, limit)) {
        const line = make(body, "tr");
        for (const { key, format, fill } of columns) {
          if (fill) fill(make(line, "td"), row);
          else make(line, "td", format ? format(row[key]) : row[key], format && "number");
        }
      }
      more.hidden = rows.length <= limit;
      more.textContent = `Show more (${(rows.length - limit).toLocaleString("en")} left)`;
    };

    for (const column of columns) {
      const cell = make(head, "th", null, column.format && "number");
      cell.scope = "col";
      make(cell, "button", column.title).addEventListener("click", () => {
        direction = column === order ? -direction : column.format ? -1 : 1;
        order = column;
        render();
      });
    }
    more.addEventListener("click", () => {
      limit += 200;
      render();
    });
    render();
    byId(id).parentElement.hidden = !rows.length;
    return (replacement) => {
      rows = replacement;
      render();
    };
  };

  const sitesTable = (id, filterId, columns, sites, pageRows) => {
    const show = table(id, [{ ...words("Site", "name"), fill: stackCell }, ...columns], sites, pageRows);
    byId(filterId).addEventListener("input", (event) => {
      const query = event.target.value.trim().toLowerCase();
      const hits = names.map((name) => name.toLowerCase().includes(query));
      show(sites.filter((site) => site.name.toLowerCase().includes(query) || site.path.some((step) => hits[step])));
    });
  };

  // On the CPU, only idle bytes that were measured to be resident are called so.
  const scopes = report.scopes.map((scope) =>
    ({ ...scope, idle: scope.resident_idle_bytes ?? (scope.name.startsWith("cpu:") ? null : scope.idle_bytes) }));
  const device = words("Device", "device");
  const hostColumns = [{ ...atPeak, title: "At peak RSS" }, { ...inUse, title: "Still live" }, largest, allocations];
  table("scopes", [words("Scope", "name"), atPeak, bytes("Own peak", "peak_bytes"), bytes("Most held", "peak_held_bytes"), inUse,
    report.totals.resident_idle_bytes != null ? bytes("Idle", "idle") : bytes("Held", "held_bytes"), allocations], scopes, 100);
  table("tags", [words("Tag", "name"), device, atPeak, blocks, inUse, largest, allocations], views.tags ?? [], 15);
  table("host-tags", [words("Tag", "name"), ...hostColumns], views.host_tags ?? [], 15);
  table("operators", [words("Operator", "name"), device, atPeak, blocks, inUse, largest, allocations], views.operators, 15);
  table("shapes", [words("Shape", "name"), device, atPeak, blocks,
    { ...largest, title: "Each", format: (each) => (each ? size(each) : "") }, inUse], views.shapes, 15);
  sitesTable("sites", "filter", [words("Scope", "scope"), atPeak, blocks, ...atWorkEnd, inUse, ...growth, largest,
    words("Its shape", "block"), allocations], views.sites, 50);
  sitesTable("host-sites", "host-filter", [words("Kind", "scope"), ...hostColumns], views.host_sites, 25);
}
