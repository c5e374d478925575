// What the playground's chat and the widget both do to a page.

export const touchOnly = matchMedia("(hover: none)").matches;

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A reader who has scrolled up is left there. */
export function keepingTheEndInView(scroller, change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
  const result = change();
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
  return result;
}

/** A touch keyboard has no Shift+Enter, so there Enter makes a new line. */
export function submitOnEnter(box) {
  box.addEventListener("keydown", (event) => {
    const plainEnter = event.key === "Enter" && !event.shiftKey && !event.isComposing;
    if (!plainEnter || event.defaultPrevented || touchOnly) return;
    event.preventDefault();
    box.form.requestSubmit();
  });
}
