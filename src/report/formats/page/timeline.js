// In use and idle as stacked areas, RSS as a line, and a mark at the peak.
{
  const svg = byId("timeline");
  const points = report.timeline;
  const margin = { left: 76, right: 12, top: 20, bottom: 22 };
  const peak = points.reduce((best, p, i) => (p.live_bytes > points[best].live_bytes ? i : best), 0);
  const start = points[0]?.seconds ?? 0;
  const span = Math.max((points.at(-1)?.seconds ?? 0) - start, 0.001);
  let selected = peak;
  let cursor, x;

  const draw = (tag, attributes, text) => {
    const element = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    if (text) element.textContent = text;
    return element;
  };

  const select = (index) => {
    selected = Math.min(Math.max(index, 0), points.length - 1);
    const p = points[selected];
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, x(p.seconds));
    byId("reading").textContent =
      `${p.seconds.toFixed(3)} s: in use ${size(p.live_bytes)}, ` +
      `idle ${size(Math.max(p.held_bytes - p.live_bytes, 0))}, RSS ${size(p.rss_bytes)}`;
  };

  const render = () => {
    svg.replaceChildren();
    const { width, height } = svg.getBoundingClientRect();
    const showRss = byId("show-rss").checked;
    const highest = points.reduce((most, p) => Math.max(most, p.live_bytes, p.held_bytes, showRss ? p.rss_bytes : 0), 1024);
    const step = 2 ** Math.ceil(Math.log2(highest / 6));
    const top = Math.ceil(highest / step) * step;
    const bottom = height - margin.bottom;
    const y = (bytes) => bottom - (bytes / top) * (bottom - margin.top);
    x = (seconds) => margin.left + ((seconds - start) / span) * (width - margin.left - margin.right);

    for (let bytes = 0; bytes <= top; bytes += step) {
      draw("line", { class: "grid", x1: margin.left, x2: width - margin.right, y1: y(bytes), y2: y(bytes) });
      draw("text", { x: margin.left - 6, y: y(bytes) + 4, "text-anchor": "end" }, size(bytes));
    }
    for (let i = 0; i <= 4; i++) {
      const seconds = start + (span * i) / 4;
      draw("text", { x: x(seconds), y: height - 5, "text-anchor": i === 4 ? "end" : "middle" }, `${seconds.toFixed(span < 1 ? 3 : 1)} s`);
    }
    // Memory changes only when TVM is called, which is when samples are taken: hence steps.
    const steps = (key) => points.map((p) => `H${x(p.seconds)}V${y(p[key] ?? 0)}`).join("");
    draw("path", { class: "idle", d: `M${x(start)},${bottom}${steps("held_bytes")}V${bottom}Z` });
    draw("path", { class: "live", d: `M${x(start)},${bottom}${steps("live_bytes")}V${bottom}Z` });
    if (showRss) draw("polyline", { class: "rss", points: points.map((p) => `${x(p.seconds)},${y(p.rss_bytes ?? 0)}`).join(" ") });

    cursor = draw("line", { class: "cursor", y1: bottom, y2: bottom + 6 });
    const at = x(points[peak].seconds);
    draw("line", { class: "peak", x1: at, x2: at, y1: margin.top - 4, y2: bottom });
    draw("circle", { class: "peak", cx: at, cy: y(points[peak].live_bytes), r: 3.5 });
    draw("text", { class: "peak", x: at, y: 12, "text-anchor": at > width / 2 ? "end" : "start" }, `peak ${size(report.totals.peak_bytes)}`);
    select(selected);
  };

  if (points.length) {
    render();
    addEventListener("resize", render);
    byId("show-rss").addEventListener("change", render);
    svg.addEventListener("pointermove", (event) => {
      const offset = event.clientX - svg.getBoundingClientRect().left;
      select(points.findLastIndex((p) => x(p.seconds) <= offset));
    });
    svg.addEventListener("keydown", (event) => {
      const target = { ArrowLeft: selected - 1, ArrowRight: selected + 1, Home: 0, End: points.length }[event.key];
      if (target === undefined) return;
      event.preventDefault();
      select(target);
    });
  }
}
