// Plotly's first chart takes several times as long as a later one, so that is spent before anyone waits for it.
function rehearse() {
  const trace = { x: [1, 2], y: [1, 2], mode: "lines+markers", fill: "toself" };
  const layout = { title: { text: "a" }, xaxis: { type: "log" }, yaxis: { type: "log" }, annotations: [{ text: "a" }] };
  return Plotly.newPlot(document.createElement("div"), [trace], layout, { displayModeBar: false }).then(Plotly.purge);
}

// Keeps a chart in `host` in step with its figure and with the page's theme.
function showChart(host, data, options = () => ({})) {
  window.plotlyLoaded ??= new Promise((onload, onerror) => {
    const script = Object.assign(document.createElement("script"), { src: data.library, onload, onerror });
    const load = () => document.head.appendChild(script);
    data.figure ? load() : requestAnimationFrame(() => (window.requestIdleCallback ?? setTimeout)(load));
  });
  const app = document.querySelector(".stApp");
  const theme = () => ({ background: getComputedStyle(app).backgroundColor, text: getComputedStyle(app).color });
  host.show = () => {
    const all = { ...data, colours: theme(), ...options() };
    const state = JSON.stringify(all);
    if (data.figure && state !== host.state) drawChart(host, data.figure, all);
    host.state = state;
  };
  window.plotlyLoaded.then(() => {
    if (!data.figure) window.plotlyRehearsed ??= rehearse();
    host.show();
    host.themeWatch ??= new MutationObserver(() => (host.isConnected ? host.show() : host.themeWatch.disconnect()));
    host.themeWatch.observe(app, { attributeFilter: ["class"] });
  });
}
