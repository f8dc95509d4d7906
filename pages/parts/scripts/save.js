export default function ({ data }) {
  window.raceSaved ??= new Set();
  if (!data.token || window.raceSaved.has(data.token)) return;
  window.raceSaved.add(data.token);
  const href = URL.createObjectURL(new Blob([data.content], { type: "text/plain" }));
  Object.assign(document.createElement("a"), { href, download: data.name }).click();
}
