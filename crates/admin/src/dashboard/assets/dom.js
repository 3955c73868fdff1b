// Making and updating elements. Strings become text nodes, so nothing is ever parsed as markup.

/** @typedef {Node | string} Content */

/** Controls, and the marks that reverse the text after them. */
const INVISIBLE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/**
 * @param {string} text
 * @returns {string}
 */
export function visible(text) {
  return text.replace(INVISIBLE, (mark) => `\\u{${mark.charCodeAt(0).toString(16)}}`);
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {...Content} children
 * @returns {Element}
 */
export function html(tag, attributes, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {...Content} children
 * @returns {Element}
 */
export function svg(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @param {string} selector
 * @returns {HTMLElement}
 */
export function find(selector) {
  const element = document.querySelector(selector);
  if (!(element instanceof HTMLElement)) {
    throw new Error(`the page has no ${selector}`);
  }
  return element;
}

/**
 * Changes only what differs, so that focus, scrolling and selected text outlast a refresh.
 * @param {Element} parent
 * @param {Content[]} contents
 * @returns {void}
 */
export function update(parent, contents) {
  const present = [...parent.childNodes];
  present.slice(contents.length).forEach((node) => node.remove());
  contents.map(asNode).forEach((wanted, index) => {
    const node = present[index];
    if (node === undefined) {
      parent.append(wanted);
    } else if (node instanceof Element && wanted instanceof Element && node.tagName === wanted.tagName) {
      copyAttributes(wanted, node);
      update(node, [...wanted.childNodes]);
    } else if (!node.isEqualNode(wanted)) {
      node.replaceWith(wanted);
    }
  });
}

/** @type {(content: Content) => Node} */
const asNode = (content) => (typeof content === "string" ? new Text(visible(content)) : content);

/** @type {(element: Element, attributes: Record<string, string>, children: Content[]) => Element} */
const filled = (element, attributes, children) => {
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.append(...children.map(asNode));
  return element;
};

/** @type {(from: Element, to: Element) => void} */
const copyAttributes = (from, to) => {
  for (const name of new Set([...from.getAttributeNames(), ...to.getAttributeNames()])) {
    const value = from.getAttribute(name);
    if (value === null) {
      to.removeAttribute(name);
    } else if (value !== to.getAttribute(name)) {
      to.setAttribute(name, value);
    }
  }
};
