// One value that the browser keeps. It may refuse to, in a private window or with its quota used up.

/** `area` is "localStorage" or "sessionStorage". */
export function stored(area, ...name) {
  const key = JSON.stringify(["agentserve", ...name]);
  const attempt = (use, otherwise) => {
    try {
      return use(window[area]);
    } catch {
      return otherwise;
    }
  };
  return {
    read: () => attempt((values) => JSON.parse(values.getItem(key)), null),
    clear: () => attempt((values) => values.removeItem(key)),
    write: (value) => attempt((values) => (values.setItem(key, JSON.stringify(value)), true), false),
  };
}
