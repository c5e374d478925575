// Keeps the inbox current. Cards are only ever added at its end.
import { cards, catchUp, openCards, say } from "./approval_cards.js";
import { poll } from "./requests.js";

const title = document.title;

function showCount(count) {
  const shown = openCards().length;
  const order = count > shown ? `; the oldest ${shown} are shown` : ", oldest first";
  say(count ? `${count.toLocaleString()} waiting${order}.` : "Nothing is waiting.");
  document.title = count ? `(${count}) ${title}` : title;
  document.querySelector("#empty").hidden = cards.children.length > 0;
  // The sidebar's number was counted when the page loaded, and this page has the live one.
  document.querySelector("#nav-sidebar a.active > span:nth-of-type(3)")?.remove();
}

showCount(Number(document.querySelector("#summary").dataset.count));

poll(2000, async () => {
  try {
    const changes = await catchUp(new URLSearchParams(location.search));
    cards.insertAdjacentHTML("beforeend", changes.cards.join(""));
    showCount(changes.count);
  } catch (error) {
    say(`Not up to date. ${error.message}`);
  }
});
