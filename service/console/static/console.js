// Every page works without this script. It adds live updates, confirmations and the choice of theme.
"use strict";

const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme; // before the first paint

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = localStorage.theme = next === system ? "" : next;
}

// Forms and links are known by where they lead, so that a focused Cancel never turns into a Retry.
const identity = (node) => [node.nodeName, ...["id", "action", "href"].map((name) => node.getAttribute?.(name))].join();

// Make `old` look like `fresh`. What has the focus is never moved, and what is being typed is not an attribute.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.nodeName === "DETAILS") fresh.open = old.open;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);

  const spare = Map.groupBy(old.childNodes, identity);
  const children = [...fresh.childNodes].map((child) => {
    const match = spare.get(identity(child))?.shift();
    if (match) morph(match, child);
    return match ?? child;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  if (children.every((child, place) => child === old.childNodes[place])) return;
  const focused = children.findIndex((child) => child.contains(document.activeElement));
  if (focused < 0) return old.replaceChildren(...children);
  children[focused].before(...children.slice(0, focused));
  children[focused].after(...children.slice(focused + 1));
}

async function refresh(content) {
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(15000) });
  if (reply.redirected) return location.replace(reply.url); // a job has made its batch
  if (reply.status >= 500) throw new Error(reply.statusText);
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").getElementById("content");
  if (fresh) morph(content, fresh);
  else location.reload(); // the session has ended, or what the page showed is gone
}

async function keepLive(content, button) {
  const state = document.getElementById("live-state");
  const isOn = () => button.ariaPressed === "true";
  const show = (text) => (state.textContent = button.dataset.state = text);
  button.hidden = false;
  button.onclick = () => {
    button.ariaPressed = String(!isOn());
    show(isOn() ? "Live" : "Paused");
  };
  let wait = 500;
  while (content.dataset.live === "true") {
    await new Promise((wake) => setTimeout(wake, wait));
    const began = performance.now();
    if (isOn() && !document.hidden) {
      const outcome = await refresh(content).then(() => "Live", () => "Reconnecting");
      if (isOn()) show(outcome);
    }
    // An open page takes a twentieth of the server's time at most, however large its pool.
    wait = Math.min(Math.max(2000, 20 * (performance.now() - began)), 15000);
  }
  button.hidden = true;
}

addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

addEventListener("DOMContentLoaded", () => {
  const content = document.getElementById("content");
  if (!content) return;
  const url = new URL(location.href);
  url.searchParams.delete("done");
  history.replaceState(null, "", url);
  Object.assign(document.getElementById("theme"), { hidden: false, onclick: switchTheme });
  keepLive(content, document.getElementById("live"));
});
