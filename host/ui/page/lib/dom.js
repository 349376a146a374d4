// Views describe elements with h(), and patch() changes only what differs, so that a refresh keeps the focus, the
// selection and the scroll position. A string is always a text node: nothing here parses markup.

/**
 * Attributes by name, and: `key`, which identifies an element among its siblings; `onclick` and other handlers; and
 * `.value`, which is what a field holds now.
 * @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Props
 */
/** @typedef {{tag: string, props: Props, children: Child[]}} Description */
/** @typedef {Description | string | number | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "path", "rect"]);

/** @type {WeakMap<Node, Description>} */
const drawn = new WeakMap();

/**
 * @param {string} selector A tag and its classes, such as `p.muted.small`.
 * @param {Props} props
 * @param {Child[]} children
 * @returns {Description}
 */
export function h(selector, props = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const allClasses = [...classes, props.class].filter(Boolean).join(" ");
  return { tag, props: { ...props, class: allClasses || null }, children };
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, children) {
  /** @type {Map<string, ChildNode[]>} */
  const unused = new Map();
  for (const node of parent.childNodes) {
    const id = identity(drawn.get(node) ?? "");
    unused.set(id, [...(unused.get(id) ?? []), node]);
  }
  const wanted = flatten(children).map((child) => ({
    child,
    node: unused.get(identity(child))?.shift() ?? create(child),
  }));
  for (const node of [...unused.values()].flat()) node.remove();

  let next = parent.firstChild;
  for (const { child, node } of wanted) {
    // Moving a node drops its focus and selection, so the others move around it.
    if (node === next || isInUse(node)) next = node.nextSibling;
    else parent.insertBefore(node, next);
    update(node, child);
  }
}

/**
 * @param {Child[]} children
 * @returns {(Description | string)[]}
 */
function flatten(children) {
  return children.flatMap((child) => {
    if (Array.isArray(child)) return flatten(child);
    if (typeof child === "number") return [String(child)];
    return child ? [child] : [];
  });
}

/** @param {Description | string} child */
function identity(child) {
  return typeof child === "string"
    ? "#text"
    : `${child.tag} ${child.props.key ?? child.props.class?.toString().split(" ")[0]}`;
}

/** @param {Description | string} child */
function create(child) {
  if (typeof child === "string") return document.createTextNode(child);
  return SVG_TAGS.has(child.tag) ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

/** @param {Node} node */
function isInUse(node) {
  const selection = getSelection();
  return node.contains(selection?.isCollapsed === false ? selection.anchorNode : document.activeElement);
}

/**
 * @param {Node} node
 * @param {Description | string} child
 */
function update(node, child) {
  if (typeof child === "string") {
    if (node.nodeValue !== child) node.nodeValue = child;
    return;
  }
  const element = /** @type {Element} */ (node);
  const before = drawn.get(node)?.props ?? {};
  drawn.set(node, child);
  // First, since a select takes only the value of an option that it has.
  patch(element, child.children);
  for (const name of Object.keys({ ...before, ...child.props })) {
    const value = child.props[name];
    if (name === ".value") {
      if (Reflect.get(element, "value") !== value) Reflect.set(element, "value", value);
    } else if (name !== "key" && value !== before[name]) {
      setProp(element, name, value);
    }
  }
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {Props[string]} value
 */
function setProp(element, name, value) {
  if (name.startsWith("on")) Reflect.set(element, name, value ?? null);
  else if (value === null || value === undefined || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : String(value));
}
