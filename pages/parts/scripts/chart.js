export default function ({ parentElement, data }) {
  const host = parentElement.querySelector(".race-chart");
  host.style.minHeight = data.figure ? `${data.height}px` : "0";
  host.style.display = data.figure ? "block" : "none";
  showChart(host, data);
}
