export default function ({ data, setStateValue }) {
  if (data.told) return;
  requestAnimationFrame(() => (window.requestIdleCallback ?? setTimeout)(() => setStateValue("drawn", true)));
}
