// Builds elements, and patches the page to match them. Text is only ever set as text.

const SVG = new Set(["svg", "path", "rect"]);

/** An element. `tag` may carry classes, as in "p.muted". False and null children are left out. */
export function h(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = SVG.has(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (isShown(value)) element.setAttribute(key, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...children.flat(Infinity).filter(isShown));
  return element;
}

/** Make these the children, but keep the nodes that hold focus, typing or an animation. */
export function show(parent, children) {
  const focused = document.activeElement;
  patchChildren(parent, h("div", [children]));
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}

function isShown(value) {
  return value !== false && value != null;
}

function identity(node) {
  return `${node.nodeName} ${node.dataset?.key ?? node.dataset?.action ?? node.dataset?.command ?? ""}`;
}

function patchChildren(parent, model) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const nodes = [...model.childNodes].map((wanted) => {
    const old = spare.get(identity(wanted))?.shift();
    return old ? patch(old, wanted) : wanted;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  nodes.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index]);
  });
}

function patch(node, wanted) {
  if (node.isEqualNode(wanted)) return node;
  if (node.nodeType === Node.TEXT_NODE) return Object.assign(node, { data: wanted.data });
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, wanted);
  return node;
}
