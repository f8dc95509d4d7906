// Draws a figure into `host`, with buttons that save it. Shared by the dashboard and the HTML report.
// The figure knows nothing of pixels, so all that depends on the room is settled here.

// A system font, since a saved chart is drawn without the page's own and its labels would not fit.
const FONT = "Helvetica, Arial, sans-serif";
const ruler = document.createElement("canvas").getContext("2d");
const SAVED_WIDTH = 1100;
const USUAL_TOP = 100;
const CODE_WIDTH = 225;

function textWidth(words, size, weight = 400) {
  ruler.font = `${weight} ${size}px ${FONT}`;
  return ruler.measureText(words).width;
}

function wrapped(words, width, size, weight) {
  const lines = [];
  for (const word of words.split(" ")) {
    const longer = `${lines.at(-1)} ${word}`;
    if (lines.length && textWidth(longer, size, weight) <= width) lines[lines.length - 1] = longer;
    else lines.push(word);
  }
  return lines;
}

// Gives the height that the headings take beyond the usual.
function fitHeadings(layout, captions, width, corner, scale) {
  const title = wrapped(layout.meta.title, width - corner, 15 * scale, 600);
  const lines = captions.flatMap((each) => wrapped(each, width - 16, 11 * scale));
  layout.margin.t += 15 * (lines.length - layout.title.subtitle.text.split("<br>").length) + 20 * (title.length - 1);
  for (const side in layout.margin) layout.margin[side] *= scale;
  Object.assign(layout.title, { text: title.join("<br>"), pad: { t: 20 * scale } });
  layout.title.font.size *= scale;
  layout.title.subtitle = { text: lines.join("<br>"), font: { size: 11 * scale } };
  return Math.max(0, layout.margin.t - USUAL_TOP * scale);
}

// Beside the plot where there is room. A chart with no table under it has each variant's code there too, if that fits.
// Gives the height that it adds.
function fitLegend(data, layout, width, height, scale, isAlone) {
  const named = data.filter((trace) => trace.name && trace.showlegend !== false);
  if (!layout.showlegend || !named.length) return 0;
  const heightOf = (names) => names.reduce((sum, name) => sum + (name.split("<br>").length * 15.6 + 4) * scale, 10);
  const room = height - layout.margin.t - layout.margin.b;
  const names = named.map((trace) => trace.name);
  if (width >= 900 * scale && layout.legend.orientation !== "h") {
    const withCode = named.map(({ name, meta }) => {
      const lines = meta ? wrapped(meta, CODE_WIDTH * scale, 10.5 * scale) : [];
      const fits = lines.length <= 2 && lines.every((line) => textWidth(line, 10.5 * scale) <= CODE_WIDTH * scale);
      return [name, ...(fits ? lines : []).map((line) => `<span style="font-size:87%">${line}</span>`)].join("<br>");
    });
    if (isAlone && heightOf(withCode) <= room && !layout.xaxis2) {
      named.forEach((trace, place) => (trace.name = withCode[place].replace(trace.name, () => `<b>${trace.name}</b>`)));
    }
    return Math.max(0, heightOf(names) - room);
  }
  const widest = Math.max(...names.flatMap((name) => name.split("<br>")).map((line) => textWidth(line, 12 * scale)));
  const rows = Math.ceil(names.length / Math.max(1, Math.floor((width - 90) / (widest + 70 * scale))));
  Object.assign(layout.legend, { orientation: "h", x: 0, y: 0, yref: "container", yanchor: "bottom", maxheight: 1 });
  return (heightOf(names) / names.length) * rows;
}

// What speaks of all the lines goes when one is hidden. A saved file has no place for its faded name.
function hideLines(host, data, layout, isSaved) {
  const hidden = data.filter((trace) => host.hiddenLines.has(trace.legendgroup));
  if (!hidden.length) return [...layout.meta.captions, ...layout.meta.of_all];
  for (const trace of hidden) trace.visible = isSaved ? false : "legendonly";
  for (const kind of ["shapes", "annotations"]) layout[kind] = layout[kind]?.filter((each) => each.name !== "of all");
  if (!layout.xaxis2) layout.yaxis.domain = [0, 1];
  const count = new Set(hidden.map((trace) => trace.legendgroup)).size;
  return [...layout.meta.captions, `${count} more ${count > 1 ? "variants were" : "variant was"} raced, and hidden here.`];
}

// Where a zoom leaves fewer than two of our ticks, plotly makes up its own.
function zoomTo(axis, range) {
  const places = (axis.tickvals ?? []).map((tick) => (axis.type === "log" ? Math.log10(tick) : tick));
  const hasTicks = places.filter((place) => place >= Math.min(...range) && place <= Math.max(...range)).length > 1;
  const unit = { s: "s", B: "B", "×": "×" }[axis.ticktext?.at(-1).at(-1)] ?? "";
  axis.range = range;
  if (!hasTicks && axis.type === "log") Object.assign(axis, { tickmode: "auto", nticks: 4, tickformat: unit && unit !== "×" ? "~s" : "~g", ticksuffix: unit });
  else if (!hasTicks && axis.type === "linear") axis.tickmode = "auto";
}

// Unless `height` is fixed, the chart grows by what long captions or a long legend take.
function fitted(host, width, height, { corner = 12, isSaved = false, isFixed = false }) {
  const { scale = 1, colours } = host.options;
  const { data, layout } = structuredClone(host.figure);
  for (const name of Object.keys(layout).filter((key) => /^[xy]axis/.test(key))) {
    Object.assign(layout[name], { gridcolor: "rgba(128,128,128,0.18)", zeroline: false, automargin: true });
    const zoom = host.zoom[name.slice(0, 5)];
    if (zoom) zoomTo(layout[name], zoom);
  }
  for (const trace of data) {
    if (trace.line?.width) trace.line.width *= scale;
    if (typeof trace.marker?.size === "number") trace.marker.size *= scale;
    if (trace.textfont?.size) trace.textfont.size *= scale;
  }
  for (const { label } of layout.shapes ?? []) if (label) label.font.size *= scale;
  const grow = (pixels) => (height += isFixed ? 0 : pixels);
  const isAlone = isSaved || isFixed;
  const captions = [isAlone && layout.meta.question, ...hideLines(host, data, layout, isSaved)].filter(Boolean);
  grow(fitHeadings(layout, captions, width, corner, scale));
  grow(fitLegend(data, layout, width, height, scale, isAlone));
  Object.assign(layout, {
    width,
    height: Math.round(height),
    paper_bgcolor: colours.background,
    plot_bgcolor: colours.background,
    font: { family: FONT, size: 12 * scale, color: colours.text },
  });
  return { data, layout };
}

function saveChart(host, format) {
  const height = Math.max(560, host.figure.layout.height ?? 0);
  const figure = fitted(host, SAVED_WIDTH, height, { isSaved: true });
  const file = { format, filename: host.options.fileName, scale: format === "png" ? 3 : 1 };
  Plotly.downloadImage(figure, { ...file, width: SAVED_WIDTH, height: figure.layout.height });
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
  host.plot.on("plotly_legendclick", ({ data, curveNumber }) => toggle(data[curveNumber].legendgroup));
  // Each drawing sets the ranges anew, so the user's own are kept here.
  host.plot.on("plotly_relayout", (changes) => {
    for (const axis of ["xaxis", "yaxis"].filter((name) => Object.keys(changes).some((key) => key.startsWith(name)))) {
      host.zoom[axis] = [...host.plot.layout[axis].range];
    }
    redraw(host);
  });
  host.plot.on("plotly_doubleclick", () => redraw(Object.assign(host, { zoom: {} })));
}

function redraw(host) {
  const { height, still } = host.options;
  if (!(host.drawnWidth = host.clientWidth)) return; // It is hidden.
  // A map or a set of panels may need more room than usual.
  const tall = still ? height : Math.max(height, host.figure.layout.height ?? 0);
  const { data, layout } = fitted(host, host.clientWidth, tall, { corner: still ? 12 : 110, isFixed: still });
  const config = { displayModeBar: false, doubleClick: false, showTips: !still, staticPlot: Boolean(still) };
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
  if (options.fileName !== host.options?.fileName) Object.assign(host, { zoom: {}, hiddenLines: new Set() });
  Object.assign(host, { figure, options });
  host.draw = () => {
    if (redraw(host) && !host.listens) listen(Object.assign(host, { listens: true }));
  };
  host.draw();
}
