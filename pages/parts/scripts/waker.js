export default function ({ data, parentElement, setTriggerValue }) {
  let timer, mounted = true;
  const look = async () => {
    const awaited = await fetch(data.url, { cache: "no-store" }).then((reply) => reply.text(), () => data.token);
    if (!mounted) return;
    const changed = !awaited.includes(data.token);
    if (changed) setTriggerValue("changed", Date.now());
    timer = setTimeout(look, changed ? 3000 : 200);
  };
  parentElement.stopWaker?.();
  const stop = () => { mounted = false; clearTimeout(timer); };
  parentElement.stopWaker = stop;
  timer = setTimeout(look, 100);
  return stop;
}
