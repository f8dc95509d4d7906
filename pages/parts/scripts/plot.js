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
    host.show();
    host.themeWatch ??= new MutationObserver(() => (host.isConnected ? host.show() : host.themeWatch.disconnect()));
    host.themeWatch.observe(app, { attributeFilter: ["class"] });
  });
}
