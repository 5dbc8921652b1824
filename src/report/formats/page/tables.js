// Sortable tables that show a page of rows at a time.
{
  const bytes = (title, key) => ({ title, key, format: size });
  const words = (title, key) => ({ title, key });
  const allocations = { title: "Allocations", key: "allocations", format: (count) => count.toLocaleString("en") };
  const atPeak = bytes("At peak", "bytes_at_peak");
  const inUse = bytes("In use", "live_bytes");
  const largest = bytes("Largest", "largest_bytes");

  const stackCell = (cell, site) => {
    const details = make(cell, "details");
    make(details, "summary", site.name);
    details.addEventListener("toggle", () => {
      const list = make(details, "ol");
      for (const id of site.path.slice(1).reverse()) make(list, "li", report.names[id]);
    }, { once: true });
  };

  // Returns a function that replaces the rows.
  const table = (id, columns, rows, pageRows) => {
    const element = make(byId(id), "table");
    const head = make(make(element, "thead"), "tr");
    const body = make(element, "tbody");
    const more = make(byId(id), "button", null, "more");
    let order = atPeak;
    let direction = -1;
    let limit = pageRows;

    const compare = ({ [order.key]: a }, { [order.key]: b }) =>
      direction * (order.format ? a - b : (a ?? "") < (b ?? "") ? -1 : (a ?? "") > (b ?? "") ? 1 : 0);

    const render = () => {
      columns.forEach((column, i) =>
        head.children[i].setAttribute("aria-sort", column !== order ? "none" : direction < 0 ? "descending" : "ascending"));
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
    return (replacement) => {
      rows = replacement;
      render();
    };
  };

  table("scopes", [words("Scope", "name"), atPeak, bytes("Own peak", "peak_bytes"), inUse,
    bytes("Idle", "idle_bytes"), bytes("Most held", "peak_held_bytes"), allocations], report.scopes, 100);
  table("operators", [words("Operator", "name"), words("Device", "device"), atPeak, inUse, largest, allocations],
    report.operators, 15);
  const showSites = table("sites", [{ ...words("Site", "name"), fill: stackCell }, words("Scope", "scope"), atPeak, inUse,
    largest, words("Shape", "block"), allocations], report.sites, 50);

  byId("filter").addEventListener("input", (event) => {
    const query = event.target.value.trim().toLowerCase();
    const hits = report.names.map((name) => name.toLowerCase().includes(query));
    showSites(report.sites.filter((site) => site.name.toLowerCase().includes(query) || site.path.some((id) => hits[id])));
  });
}
