// What the recorder does inside the app's page. This file is one expression.
(() => {
  const FIELDS = "input, textarea, select";
  const CONTROLS = `${FIELDS}, a[href], button, summary, [role], [onclick]`;
  const OVERLAY = "demo-overlay";

  const tidy = (text) => (text ?? "").replace(/\s+/g, " ").trim();
  const visible = (selector) =>
    [...document.querySelectorAll(selector)].filter((each) => each.checkVisibility());
  const isButton = (element) => ["submit", "button", "reset"].includes(element.type);

  function labelOf(element) {
    const own = element.matches(FIELDS) ? isButton(element) && element.value : element.innerText;
    const names = [element.ariaLabel, element.labels?.[0]?.innerText, own, element.placeholder];
    return tidy([...names, element.title, element.name].find(Boolean));
  }

  // The shortest match is the most exact one, and the last of equals is the innermost.
  function match(action, target) {
    const wanted = tidy(target).toLowerCase();
    const textOf = action === "see" ? (element) => tidy(element.innerText) : labelOf;
    const found = visible({ see: "body, body *", click: CONTROLS, fill: FIELDS }[action])
      .filter((element) => textOf(element).toLowerCase().includes(wanted))
      .sort((a, b) => textOf(a).length - textOf(b).length);
    return found.findLast((each) => found[0].contains(each) && textOf(each) === textOf(found[0]));
  }

  function add(parent, style) {
    const element = parent.appendChild(document.createElement("div"));
    element.style.cssText = `all: initial; position: fixed; pointer-events: none; ${style}`;
    return element;
  }

  return {
    find(action, target) {
      const element = match(action, target);
      element?.scrollIntoView({ block: "center", behavior: "instant" });
      return element?.getBoundingClientRect().toJSON();
    },

    fill(target, value) {
      const field = match("fill", target);
      field.focus();
      if (field.options) {
        const option = [...field.options].find((each) => [tidy(each.text), each.value].includes(value));
        if (!option) return false;
        value = option.value;
      }
      // Through the prototype, or React would not notice the change.
      Object.getOwnPropertyDescriptor(Object.getPrototypeOf(field), "value").set.call(field, value);
      for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, { bubbles: true }));
      return field.value === value;
    },

    annotate(caption, box) {
      // As a popover it lies above the app's dialogs.
      const overlay = add(document.documentElement, "inset: 0");
      Object.assign(overlay, { id: OVERLAY, popover: "manual" }).showPopover();
      const bar = "inset: auto 0 0; padding: 12px 20px; background: #1f2328; color: white";
      add(overlay, `${bar}; font: 20px sans-serif; white-space: pre`).textContent = caption;
      if (!box) return;
      const place = `left: ${box.x}px; top: ${box.y}px; width: ${box.width}px; height: ${box.height}px`;
      add(overlay, `${place}; outline: 3px solid #fb8500; outline-offset: 3px`);
    },

    clear: () => document.getElementById(OVERLAY)?.remove(),

    describe() {
      const labels = new Set(visible(CONTROLS).map(labelOf).filter(Boolean));
      const controls = JSON.stringify([...labels].slice(0, 40));
      const path = location.pathname + location.search;
      return `Path: ${path}\nControls: ${controls}\nText: ${tidy(document.body.innerText)}`;
    },
  };
})()
