// Draws a figure into `host`, with buttons that save it. Shared by the dashboard and the HTML report.
function drawChart(host, figure, { height, fileName, revision, scale = 1, colours }) {
  if (!host.plot) {
    host.style.position = "relative";
    host.plot = host.appendChild(document.createElement("div"));
    host.buttons = host.appendChild(document.createElement("div"));
    host.buttons.style.cssText = "position:absolute;right:0;bottom:0;display:flex;gap:4px";
    for (const format of ["png", "svg"]) {
      const button = host.buttons.appendChild(document.createElement("button"));
      button.textContent = format.toUpperCase();
      button.title = `Download this chart as ${format.toUpperCase()}`;
      button.style.cssText =
        "font:inherit;font-size:12px;padding:2px 8px;border:1px solid #8886;border-radius:6px;" +
        "background:none;color:inherit;cursor:pointer";
      button.onclick = () =>
        Plotly.downloadImage(host.plot, {
          format,
          filename: host.fileName,
          width: 1100 * host.scale,
          height: Math.max(560, host.ownHeight) * host.scale,
          scale: format === "png" ? 3 : 1,
        });
    }
    new ResizeObserver(() => host.plot.offsetParent && host.plot.data && Plotly.Plots.resize(host.plot)).observe(host);
  }
  Object.assign(host, { fileName, scale });

  const { data, layout } = structuredClone(figure);
  host.ownHeight = layout.height ?? 0; // A map or a set of panels may need more room than usual.
  delete layout.height;
  host.plot.style.height = `${Math.max(height, host.ownHeight * scale)}px`;
  Object.assign(layout, {
    uirevision: revision, // While this stays the same, new points keep the zoom and the hidden lines.
    paper_bgcolor: colours.background,
    plot_bgcolor: colours.background,
    // A system font, since a saved chart is drawn without the page's own and its legend would not fit.
    font: { family: "Helvetica, Arial, sans-serif", size: 12 * scale, color: colours.text },
    modebar: { bgcolor: "rgba(0,0,0,0)", color: "#888", activecolor: colours.text },
  });
  layout.title.font.size *= scale;
  layout.title.subtitle.font.size *= scale;
  layout.title.pad.t *= scale;
  for (const side in layout.margin) layout.margin[side] *= scale;
  for (const name of Object.keys(layout).filter((key) => /^[xy]axis/.test(key))) {
    Object.assign(layout[name], { gridcolor: "rgba(128,128,128,0.18)", zeroline: false, automargin: true });
  }
  return Plotly.react(host.plot, data, layout, {
    displaylogo: false,
    modeBarButtons: [["zoom2d", "pan2d", "autoScale2d"]],
  });
}
