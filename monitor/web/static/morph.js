// Makes a live element equal to a freshly parsed one by changing only what differs. Nodes that stay
// keep their focus, what was typed or chosen in them, and whether they are unfolded.

export function morph(live, fresh) {
  if (live.isEqualNode(fresh)) return;
  if (live.nodeType !== Node.ELEMENT_NODE) {
    live.nodeValue = fresh.nodeValue;
    return;
  }
  // A field's `value` and `selected` attributes are only its defaults, so the user's input survives.
  for (const name of new Set([...live.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === live.getAttribute(name)) continue;
    if (value === null) live.removeAttribute(name);
    else live.setAttribute(name, value);
  }
  morphChildren(live, fresh);
}

// Siblings with the same key are paired in order. The rows of a list have a `data-key` each.
function keyOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  return JSON.stringify([node.nodeName, ...["id", "data-key", "name", "class"].map((name) => node.getAttribute(name))]);
}

function holdsTypedText(node) {
  const fields = node.querySelectorAll?.("input") ?? [];
  return [...fields].some((field) => field.value !== field.defaultValue);
}

function morphChildren(live, fresh) {
  const unpaired = new Map();
  for (const node of live.childNodes) {
    const key = keyOf(node);
    if (!unpaired.has(key)) unpaired.set(key, []);
    unpaired.get(key).push(node);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const twin = unpaired.get(keyOf(node))?.shift();
    if (twin) morph(twin, node);
    return twin ?? node;
  });

  const gone = new Set([...unpaired.values()].flat());
  for (const node of gone) {
    if (holdsTypedText(node)) node.setAttribute("data-gone", "");
    else node.remove();
  }
  let next = live.firstChild;
  for (const node of wanted) {
    while (gone.has(next)) next = next.nextSibling;
    // Moving a node takes the focus from it, so the others move around the one that has it.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else live.insertBefore(node, next);
  }
}
