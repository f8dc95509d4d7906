// Draws a figure into `host`, with buttons that save it. Shared by the dashboard and the HTML report.
// The figure knows nothing of pixels, so all that depends on the room is settled here.

// A system font, since a saved chart is drawn without the page's own and its labels would not fit.
const FONT = "Helvetica, Arial, sans-serif";
const ruler = document.createElement("canvas").getContext("2d");
const SAVED_WIDTH = 1100;

function textWidth(words, size, weight = 400) {
  ruler.font = `${weight} ${size}px ${FONT}`;
  return ruler.measureText(words).width;
}

function wrapped(words, width, size, most, weight) {
  const lines = [];
  for (const word of words.split(" ")) {
    const longer = `${lines.at(-1)} ${word}`;
    if (lines.length && textWidth(longer, size, weight) <= width) lines[lines.length - 1] = longer;
    else lines.push(word);
  }
  return lines.length > most ? [...lines.slice(0, most - 1), `${lines[most - 1]}…`] : lines;
}

function fitHeadings(layout, width, corner, scale) {
  const title = wrapped(layout.meta.title, width - corner, 15 * scale, 2, 600);
  const captions = layout.meta.captions.flatMap((each) => wrapped(each, width - 12, 11 * scale, 3));
  const before = layout.title.subtitle.text.split("<br>").length;
  layout.margin.t += 15 * (captions.length - before) + 19 * (title.length - 1);
  for (const side in layout.margin) layout.margin[side] *= scale;
  Object.assign(layout.title, { text: title.join("<br>"), pad: { t: 22 * scale } });
  layout.title.font.size *= scale;
  layout.title.subtitle = { text: captions.join("<br>"), font: { size: 11 * scale } };
}

// Moves places apart as little as possible, keeping their order, until they are `gap` apart between the two ends.
function spreadOut(places, gap, low, high) {
  const groups = [];
  const first = ({ sum, count }) => Math.max(low, Math.min(high - (count - 1) * gap, sum / count - ((count - 1) * gap) / 2));
  for (const place of places) {
    let group = { sum: place, count: 1 };
    while (groups.length && first(groups.at(-1)) + groups.at(-1).count * gap > first(group)) {
      const below = groups.pop();
      group = { sum: below.sum + group.sum, count: below.count + group.count };
    }
    groups.push(group);
  }
  return groups.flatMap((group) => Array.from({ length: group.count }, (_, step) => first(group) + step * gap));
}

// Names each curve at its end, if there is room for that.
function labelEnds(data, layout, width, height, scale) {
  const curves = data.filter((trace) => trace.mode === "lines+markers");
  if (!curves.length || layout.xaxis2) return false;
  const size = 12 * scale;
  const room = (height - layout.margin.t - layout.margin.b - 10 * scale) * (layout.yaxis.domain?.[1] ?? 1);
  const rows = curves.length * 2.8 * size <= room ? 2 : 1;
  const parts = (trace) => (rows === 2 ? trace.name.split(/ · (?!.* · )/) : [trace.name]);
  const widest = Math.max(...curves.flatMap(parts).map((words) => textWidth(words, size, 600)));
  if (widest > width / 4 || curves.length * 1.3 * size > room) return false;

  const { minallowed: low, maxallowed: high } = layout.yaxis.autorangeoptions;
  const gap = ((rows === 2 ? 2.8 : 1.3) * size * (high - low)) / room;
  curves.sort((one, other) => one.y.at(-1) - other.y.at(-1));
  for (const x of new Set(curves.map((trace) => trace.x.at(-1)))) {
    const ending = curves.filter((trace) => trace.x.at(-1) === x);
    const places = spreadOut(ending.map((trace) => Math.log10(trace.y.at(-1))), gap, low + gap / 2, high - gap / 2);
    ending.forEach((trace, position) => {
      const [name, ...rest] = parts(trace);
      (layout.annotations ??= []).push({
        name: trace.legendgroup,
        text: [`<b>${name}</b>`, ...rest].join("<br>"),
        x: layout.xaxis.type === "log" ? Math.log10(x) : x,
        y: places[position],
        xanchor: "left",
        xshift: 7 * scale,
        align: "left",
        borderpad: 0,
        showarrow: false,
        captureevents: true,
        opacity: trace.visible === "legendonly" ? 0.35 : 1,
        font: { color: trace.line.color, size },
      });
    });
  }
  layout.margin.r = widest + 4 * scale;
  return true;
}

function fitted(host, width, height, corner) {
  const { scale = 1, colours, fileName } = host.options;
  const { data, layout } = structuredClone(host.figure);
  Object.assign(layout, {
    width,
    height,
    uirevision: fileName, // While this stays the same, new points keep the zoom.
    paper_bgcolor: colours.background,
    plot_bgcolor: colours.background,
    font: { family: FONT, size: 12 * scale, color: colours.text },
  });
  for (const name of Object.keys(layout).filter((key) => /^[xy]axis/.test(key))) {
    Object.assign(layout[name], { gridcolor: "rgba(128,128,128,0.18)", zeroline: false, automargin: true });
  }
  for (const trace of data) {
    if (host.hiddenLines.has(trace.legendgroup)) trace.visible = "legendonly";
    if (trace.line?.width) trace.line.width *= scale;
    if (typeof trace.marker?.size === "number") trace.marker.size *= scale;
  }
  fitHeadings(layout, width, corner, scale);
  // A zoom may leave the ends out of sight.
  if (!host.zoom.length && labelEnds(data, layout, width, height, scale)) layout.showlegend = false;
  else if (width < 900 * scale) Object.assign(layout.legend, { orientation: "h", x: 0, y: 0, yref: "container", yanchor: "bottom" });
  return { data, layout };
}

function saveChart(host, format) {
  const height = Math.max(560, host.figure.layout.height ?? 0);
  const figure = fitted(host, SAVED_WIDTH, height, 12);
  for (const [axis, range] of host.zoom) figure.layout[axis].range = range;
  const file = { format, filename: host.options.fileName, scale: format === "png" ? 3 : 1 };
  Plotly.downloadImage(figure, { ...file, width: SAVED_WIDTH, height });
}

function addButtons(host) {
  const buttons = host.appendChild(document.createElement("div"));
  buttons.style.cssText = "position:absolute;right:0;top:4px;display:flex;gap:4px";
  for (const format of ["png", "svg"]) {
    const button = buttons.appendChild(document.createElement("button"));
    button.textContent = format.toUpperCase();
    button.title = `Download this chart as ${format.toUpperCase()}`;
    button.style.cssText =
      "font:inherit;font-size:12px;padding:2px 8px;border:1px solid #8886;border-radius:6px;" +
      "background:none;color:inherit;cursor:pointer";
    button.onclick = () => saveChart(host, format);
  }
}

function listen(host) {
  const toggle = (line) => {
    if (line === undefined) return true;
    if (!host.hiddenLines.delete(line)) host.hiddenLines.add(line);
    redraw(host);
    return false;
  };
  host.plot.on("plotly_clickannotation", ({ annotation }) => toggle(annotation.name));
  host.plot.on("plotly_legendclick", ({ data, curveNumber }) => toggle(data[curveNumber].legendgroup));
  host.plot.on("plotly_relayout", () => {
    const planned = host.figure.layout;
    const isZoomed = (axis, { range, autorange }) => !autorange && `${range}` !== `${planned[axis].range}`;
    const axes = ["xaxis", "yaxis"].filter((axis) => planned[axis] && isZoomed(axis, host.plot.layout[axis]));
    const changed = !axes.length !== !host.zoom.length;
    host.zoom = axes.map((axis) => [axis, [...host.plot.layout[axis].range]]);
    if (changed) redraw(host);
  });
}

function redraw(host) {
  const { height, still } = host.options;
  if (!(host.drawnWidth = host.clientWidth)) return; // It is hidden.
  // A map or a set of panels may need more room than usual.
  const tall = still ? height : Math.max(height, host.figure.layout.height ?? 0);
  const { data, layout } = fitted(host, host.clientWidth, tall, still ? 12 : 100);
  const config = { displayModeBar: false, doubleClick: "reset", showTips: !still, staticPlot: Boolean(still) };
  return Plotly.react(host.plot, data, layout, config);
}

// `still` is for a slide: exactly this high, and with nothing to press.
function drawChart(host, figure, options) {
  if (!host.plot) {
    host.style.position = "relative";
    host.plot = host.appendChild(document.createElement("div"));
    host.plot.style.cssText = "width:0"; // So that the host can shrink below the width that was drawn.
    if (!options.still) addButtons(host);
    new ResizeObserver(() => host.clientWidth !== host.drawnWidth && host.draw()).observe(host);
  }
  if (options.fileName !== host.options?.fileName) Object.assign(host, { zoom: [], hiddenLines: new Set() });
  Object.assign(host, { figure, options });
  host.draw = () => {
    if (redraw(host) && !host.listens) listen(Object.assign(host, { listens: true }));
  };
  host.draw();
}
