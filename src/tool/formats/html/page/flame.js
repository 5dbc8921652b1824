// The flame graph. Only boxes wide enough to see are made, so its cost does not follow the sites.
function showFlame() {
  const box = byId("flame");
  const ROW = 24;
  const NARROWEST = 0.004;
  const lowerNames = names.map((name) => name.toLowerCase());
  const nodeOf = new WeakMap();
  let stacks, root, zoomed, shown;

  const newNode = (name, parent, role) =>
    ({ name, parent, role, bytes: 0, depth: parent ? parent.depth + 1 : 0, children: new Map() });

  const sorted = (node) => (node.sorted ??= [...node.children.values()].sort((a, b) => b.bytes - a.bytes));

  const siteStack = (site, bytes) => {
    const role = ["tensor", "storage", "workspace"].find((name) => site.scope.includes(`/${name}/`));
    return { path: site.path, bytes, role: role ?? "" };
  };

  const chosenStacks = () => {
    const moment = document.querySelector("[name=moment]:checked").value;
    const device = byId("device").value;
    byId("device").hidden = moment === "rss" || byId("device").length < 2;
    if (moment === "rss") return views.rss_slices.map((slice) => ({ ...slice, role: kindClass(names[slice.path[0]]) }));
    return views.sites.filter((site) => site.device === device).map((site) => siteStack(site, site[moment]));
  };

  const build = () => {
    root = newNode("all", null, "");
    stacks = chosenStacks().filter((stack) => stack.bytes);
    for (const { path, bytes, role } of stacks) {
      let node = root;
      node.bytes += bytes;
      for (const id of path) {
        if (!node.children.has(id)) node.children.set(id, newNode(names[id], node, role));
        node = node.children.get(id);
        node.bytes += bytes;
      }
    }
    zoomed = root;
    render();
  };

  const share = (bytes) => `${size(bytes)}, ${((100 * bytes) / (root.bytes || 1)).toFixed(1)}%`;

  const place = (node, left, width, query) => {
    const button = make(box, "button", `${node.name}  ${size(node.bytes)}`, node.role);
    button.classList.toggle("match", query !== "" && node !== root && node.name.toLowerCase().includes(query));
    button.style.cssText = `left:${left * 100}%;width:${width * 100}%;top:${node.depth * ROW}px`;
    button.title = `${node.name}: ${share(node.bytes)}`;
    button.tabIndex = node === zoomed ? 0 : -1;
    nodeOf.set(button, node);
    shown.set(node, button);
  };

  const render = () => {
    const query = byId("search").value.trim().toLowerCase();
    box.replaceChildren();
    shown = new Map();
    for (let node = zoomed.parent; node; node = node.parent) place(node, 0, 1, query);
    let deepest = 0;
    for (const queue = [[zoomed, 0]]; queue.length; ) {
      let [node, left] = queue.shift();
      place(node, left, zoomed.bytes ? node.bytes / zoomed.bytes : 1, query);
      deepest = node.depth;
      for (const child of sorted(node)) {
        if (child.bytes < zoomed.bytes * NARROWEST) break;
        queue.push([child, left]);
        left += child.bytes / zoomed.bytes;
      }
    }
    box.style.height = `${(deepest + 1) * ROW}px`;
    const hits = lowerNames.map((name) => name.includes(query));
    const matched = stacks.reduce((sum, stack) => sum + (stack.path.some((id) => hits[id]) ? stack.bytes : 0), 0);
    byId("matches").textContent = query ? `matched ${share(matched)}` : "";
  };

  const zoom = (node) => {
    zoomed = node;
    render();
    shown.get(node).focus();
  };

  const neighbour = (node, key) => {
    const row = [...shown.keys()].filter((other) => other.depth === node.depth);
    const at = row.indexOf(node);
    const below = [...shown.keys()].find((other) => other.parent === node);
    return { ArrowUp: node.parent, ArrowDown: below, ArrowLeft: row[at - 1], ArrowRight: row[at + 1] }[key];
  };

  box.addEventListener("click", (event) => nodeOf.has(event.target) && zoom(nodeOf.get(event.target)));
  box.addEventListener("keydown", (event) => {
    if (event.key === "Escape") zoom(root);
    if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    shown.get(neighbour(nodeOf.get(event.target), event.key))?.focus();
  });
  for (const kind of ["pointerover", "focusin"]) {
    box.addEventListener(kind, (event) => {
      if (nodeOf.has(event.target)) byId("detail").textContent = event.target.title;
    });
  }
  window.onkeydown = (event) => {
    if (event.key !== "/" || event.target.type === "search") return;
    event.preventDefault();
    byId("search").focus();
  };

  const devices = new Set(views.sites.map((site) => site.device));
  for (const device of devices) make(byId("device"), "option", device).value = device;
  if (devices.has(mainDevice)) byId("device").value = mainDevice;
  if (report.running || !views.sites.some((site) => site.bytes_at_work_end != null)) byId("work-end").remove();
  if (!rssPeak) {
    byId("whole-rss").remove();
    document.querySelector("[name=moment]").checked = true;
  }
  for (const input of document.querySelectorAll("[name=moment], #device")) input.addEventListener("change", build);
  byId("search").addEventListener("input", render);
  build();
}
