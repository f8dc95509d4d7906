// What a reader could not make out in the chart that is drawn in `host`.
(host) => {
  const problems = [];
  const frame = host.querySelector(".main-svg").getBoundingClientRect();
  const texts = [...host.querySelectorAll("text")].filter((each) => each.textContent.trim() && each.getClientRects().length);
  // The corners of its letters, so that slanted ticks do not seem to touch. A text's box is a little higher than they are.
  const corners = (text) => {
    const { x, y, width, height } = text.getBBox();
    const points = [[x, y + 2], [x + width, y + 2], [x + width, y + height - 2], [x, y + height - 2]];
    return points.map(([across, down]) => new DOMPoint(across, down).matrixTransform(text.getScreenCTM()));
  };
  const areApart = (one, other) =>
    one.some((start, place) => {
      const end = one[(place + 1) % 4];
      return other.every(({ x, y }) => (end.x - start.x) * (y - start.y) - (end.y - start.y) * (x - start.x) <= 0);
    });
  const shapes = texts.map(corners);
  texts.forEach((text, place) => {
    const isOutside = ({ x, y }) => x < frame.left - 1 || x > frame.right + 1 || y < frame.top - 1 || y > frame.bottom + 1;
    if (shapes[place].some(isOutside)) problems.push(`clipped: ${text.textContent}`);
    for (let other = 0; other < place; other++) {
      if (!areApart(shapes[place], shapes[other]) && !areApart(shapes[other], shapes[place])) {
        problems.push(`overlap: ${text.textContent} and ${texts[other].textContent}`);
      }
    }
  });
  for (const block of host.querySelectorAll(".shape-group:has(.shape-label text)")) {
    const [room, label] = ["path", "text"].map((part) => block.querySelector(part).getBoundingClientRect());
    if (label.width > room.width || label.height > room.height + 4) problems.push(`too large for its block: ${block.textContent}`);
  }
  if (host.querySelector(".legend .scrollbar")?.getAttribute("height") > 0) problems.push("the legend scrolls");

  const { data, _fullLayout: layout } = host.querySelector(".js-plotly-plot");
  if (layout._size.w < (data[0].type === "bar" ? 200 : 280) || layout._size.h < 150) problems.push(`the plot is only ${layout._size.w} by ${layout._size.h}`);
  for (const name of Object.keys(layout).filter((key) => /^[xy]axis\d*$/.test(key) && layout[key].showticklabels)) {
    const ticks = [...host.querySelectorAll(`.${name.replace("axis", "")}tick text`)].filter((each) => each.getClientRects().length);
    if (new Set(ticks.map((each) => each.textContent)).size < (layout[name].type === "log" ? 2 : 1)) problems.push(`${name} lacks numbers`);
  }
  const squeezed = (words) => words.replace(/<[^>]*>|\s/g, "");
  const names = [...host.querySelectorAll(".legendtext, .ytick text")].map((each) => squeezed(each.textContent));
  const lines = data.filter((trace) => trace.name && (trace.showlegend !== false));
  for (const { name } of lines) if (!names.includes(squeezed(name))) problems.push(`not named: ${name}`);
  const inGrey = lines.filter((trace) => trace.marker).map((trace) => [trace.marker.symbol, trace.type === "bar" && trace.opacity, trace.line?.dash].join());
  if (new Set(inGrey).size < inGrey.length) problems.push("two lines look alike in grey");
  return problems;
};
