// Draws the flame graphs of flame.py, outermost function at the top. Names are set only as text.
for (const section of document.querySelectorAll(".flame")) {
  const { frames, graphs } = JSON.parse(section.dataset.flames);
  const part = (selector) => section.querySelector(selector);
  const [which, time, search] = ["graph", "time", "search"].map((name) => part(`[name=${name}]`));
  const [canvas, details, matched] = [".boxes", ".details", ".matched"].map(part);
  const ROW_PIXELS = 20;
  const CHARACTER_PIXELS = 7;
  const NARROWEST = 0.001;
  // In a comparison, the second graph has the baseline's widths.
  const isBaseline = () => which.selectedIndex === 1;
  const nodeOf = new WeakMap();
  let root, focus, pixels;

  const chosen = (inside, outside) =>
    (time.value === "outside" ? 0 : inside) + (time.value === "mpi" ? 0 : outside);
  const percent = (share) => `~${(100 * share).toFixed(1)}%`;
  const duration = (microseconds) => {
    const size = Math.abs(microseconds);
    const [scale, unit] = size >= 1e6 || !size ? [1e6, "s"] : size >= 1e3 ? [1e3, "ms"] : [1, "us"];
    const value = microseconds / scale;
    return `${size / scale >= 100 ? Math.round(value).toLocaleString("en") : value.toPrecision(3)} ${unit}`;
  };
  const lineage = (node) => (node.parent ? [...lineage(node.parent), node] : [node]);

  function build() {
    const names = focus ? lineage(focus).slice(1).map((node) => node.name) : [];
    root = { name: which.value, kind: "all", file: "", children: [], value: 0 };
    const open = [root];
    for (const [depth, frame, inside, outside, ...twin] of graphs[which.selectedIndex]) {
      const [name, kind, file] = frames[frame];
      const parent = open[depth];
      const node = { name, kind, file, parent, children: [], value: chosen(inside, outside) };
      if (twin.length) node.twin = chosen(...twin);
      if (node.value) parent.children.push(node);
      if (!depth) root.value += node.value;
      open[depth + 1] = node;
    }
    // The zoom stays, as far as the new graph has the same functions.
    focus = root;
    for (const name of names) {
      const next = focus.children.find((node) => node.name === name);
      if (!next) break;
      focus = next;
    }
    draw();
  }

  const runs = (node) => (isBaseline() ? [node.value, node.twin] : [node.twin, node.value]);

  function describe(node) {
    const name = node.file ? `${node.name} (${node.file})` : node.name;
    const text = `${name}: ~${duration(node.value)}, ${percent(node.value / root.value)}`;
    if (node.twin === undefined) return text;
    const [before, after] = runs(node);
    const change = `${after > before ? "+" : ""}${duration(after - before)}`;
    return `${name}: ~${duration(before)} -> ~${duration(after)}, ~${change}`;
  }

  const matches = (node) =>
    node.parent && search.value && node.name.toLowerCase().includes(search.value.toLowerCase());
  // Time under two matches, one inside the other, counts once.
  const matchedTime = (node) =>
    matches(node) ? node.value : node.children.reduce((sum, child) => sum + matchedTime(child), 0);

  // A C++ name starts with what it shares with its neighbours, so that goes first.
  function fitted(name, room) {
    if (name.length > room) name = name.replace(/(?<=\w)<.*>(?=::)/, "");
    while (name.length > room && /^\w+::/.test(name)) name = name.replace(/^\w+::/, "");
    return name;
  }

  function box(node, depth, left, width) {
    const element = document.createElement("button");
    element.className = `${node.kind}${matches(node) ? " match" : ""}`;
    element.textContent = fitted(node.name, (width * pixels) / CHARACTER_PIXELS);
    element.title = describe(node);
    element.style.cssText = `top:${depth * ROW_PIXELS}px;left:${100 * left}%;width:${100 * width}%`;
    if (node.twin !== undefined) {
      const [before, after] = runs(node);
      element.classList.add(after > before ? "slower" : "faster");
      element.style.setProperty("--share", Math.abs(after - before) / Math.max(after, before));
    }
    nodeOf.set(element, node);
    return element;
  }

  function draw() {
    pixels = canvas.clientWidth;
    const above = lineage(focus).slice(0, -1);
    const boxes = above.map((node, depth) => box(node, depth, 0, 1));
    for (const element of boxes) element.classList.add("above");
    let rows = 0;
    const place = (node, depth, left) => {
      if (!(node.value / focus.value >= NARROWEST)) return;
      boxes.push(box(node, depth, left, node.value / focus.value));
      rows = Math.max(rows, depth + 1);
      for (const child of node.children) {
        place(child, depth + 1, left);
        left += child.value / focus.value;
      }
    };
    place(focus, above.length, 0);
    canvas.replaceChildren(...boxes);
    canvas.style.height = `${rows * ROW_PIXELS}px`;
    part("[name=reset]").disabled = focus === root;
    details.textContent = root.value ? describe(focus) : "No such time was seen.";
    const found = matchedTime(root);
    const summary = found ? `~${duration(found)}, ${percent(found / root.value)}` : "No match";
    matched.textContent = search.value ? summary : "";
  }

  function zoom(node) {
    focus = node;
    draw();
    // For the keyboard, since the box that was pressed has been replaced.
    canvas.children[lineage(node).length - 1]?.focus({ preventScroll: true });
  }

  canvas.addEventListener("click", ({ target }) => nodeOf.has(target) && zoom(nodeOf.get(target)));
  for (const event of ["mouseover", "focusin"]) {
    canvas.addEventListener(event, ({ target }) => {
      if (nodeOf.has(target)) details.textContent = target.title;
    });
  }
  canvas.addEventListener("keydown", ({ key }) => key === "Escape" && zoom(root));
  part("[name=reset]").addEventListener("click", () => zoom(root));
  search.addEventListener("input", draw);
  addEventListener("resize", draw);
  for (const select of [which, time]) select.addEventListener("change", build);
  build();
}
