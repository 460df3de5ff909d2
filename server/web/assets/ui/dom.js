// Builds and updates elements. A string is always a text node, so nothing that a user wrote can become markup.

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {{readonly length: number, readonly [at: number]: Child}} Children */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>} Attributes */

/** @type {WeakMap<Element, Attributes>} */
const handlers = new WeakMap();

/** @type {(child: Child) => Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child instanceof Node) return [child];
  return child || child === 0 ? [new Text(String(child))] : [];
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") handlers.set(element, { ...handlers.get(element), [name]: value });
    // The content security policy forbids setting `style` as an attribute.
    else if (name === "style") element.style.cssText = String(value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const node of nodes(children)) element.append(node);
  return Object.assign(element, handlers.get(element));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} attributes A string is the class.
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const named = typeof attributes === "string" ? { class: attributes || undefined } : attributes;
  return fill(document.createElement(tag), named, children);
}

/** @type {(tag: keyof SVGElementTagNameMap, attributes: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(node: Node) => string | null} */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/**
 * Makes `parent` hold `children`, changing only what differs, so that focus, selection and scrolling last. An element
 * with a `data-key` is matched by it.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function render(parent, ...children) {
  const wanted = nodes(children);
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map([...parent.children].filter(keyOf).map((child) => [keyOf(child), child]));
  for (const [key, child] of keyed) if (!keys.has(key)) child.remove();
  /** @type {Node | null} */
  let at = parent.firstChild;
  for (const next of wanted) {
    const old = keyOf(next) ? keyed.get(keyOf(next)) : at && !keyOf(at) ? at : undefined;
    keyed.delete(keyOf(next));
    const node = old?.nodeName === next.nodeName ? update(old, next) : next;
    if (node === at) at = node.nextSibling;
    else parent.insertBefore(node, at);
  }
  while (at?.nextSibling) at.nextSibling.remove();
  if (at) parent.removeChild(at);
}

/** @type {(old: Node, next: Node) => Node} */
function update(old, next) {
  if (!((old instanceof HTMLElement || old instanceof SVGElement) && next instanceof Element)) {
    if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    // The `open` attribute is left alone, because the reader controls it.
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else fill(old, { [name]: value }, []);
  }
  const dropped = Object.keys(handlers.get(old) ?? {}).map((name) => [name, null]);
  Object.assign(old, Object.fromEntries(dropped), handlers.get(next));
  handlers.set(old, handlers.get(next) ?? {});
  render(old, [...next.childNodes]);
  return old;
}

/**
 * Calls `draw` before the next frame, however often the returned function is called until then.
 * @param {() => void} draw
 */
export function oncePerFrame(draw) {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      draw();
    });
  };
}
