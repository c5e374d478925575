import { catchUp, openCards, say } from "./approval_cards.js";
import { poll } from "./requests.js";

poll(2000, async () => {
  try {
    if (openCards().length) await catchUp(new URLSearchParams("alone"));
    say("");
  } catch (error) {
    say(`Not up to date. ${error.message}`);
  }
});
