/** Trains the digit classifier from `index.html`. `docs/typescript.md` says how to serve it. */

import * as tw from "tensorwire/client";
import { train } from "./digits.js";

const [form, button, output] = ["form", "button", "pre"].map((tag) => document.querySelector(tag));
const log = (line) => output.append(`${line}\n`);

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  output.replaceChildren();
  button.disabled = true;
  try {
    const csv = await (await fetch("../digits.csv")).text();
    const session = await tw.connect(form.server.value, { token: form.token.value });
    await train(csv, log).finally(() => session.close());
  } catch (error) {
    log(error);
  }
  button.disabled = false;
});
