// Keeps the same conversation beside every tab of the editor.
const frame = document.querySelector("#draft-chat");
const address = frame.dataset.src;

frame.addEventListener("load", () => {
  const { pathname, search } = frame.contentDocument?.location ?? {};
  if (pathname === address) sessionStorage.setItem(address, search);
});
frame.src = address + (sessionStorage.getItem(address) ?? "");
