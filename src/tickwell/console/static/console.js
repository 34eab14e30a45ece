// Every page works without this file. It adds the viewer's zone, live data and conveniences.

const REFRESH_MS = 5000;
const PREVIEW_DELAY_MS = 150;
const LOG_CHARACTERS = 500_000;

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// The server writes times in the zone that this cookie names.
function reportZone() {
  const cookie = `tickwell_zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}`;
  const known = () => document.cookie.split("; ").includes(cookie);
  if (known()) return;
  document.cookie = `${cookie}; path=/; max-age=31536000; samesite=lax`;
  if (known() && "repeatable" in document.body.dataset) location.reload();
}

// Each element marked data-live is replaced by its newer self, unless someone is using it.
async function refresh() {
  const url = new URL(location);
  url.searchParams.set("team", document.body.dataset.team);
  const reply = await fetch(url, { headers: { "Tickwell-Refresh": "1" } });
  if (reply.redirected || reply.status === 404) return location.reload();
  if (!reply.ok) throw new Error(reply.statusText);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  for (const old of all("[data-live]")) {
    const fresh = page.getElementById(old.id);
    if (fresh && !inUse(old) && !fresh.isEqualNode(old)) old.replaceWith(fresh);
  }
  followLog();
}

function inUse(element) {
  const selection = getSelection();
  return (
    element.querySelector(":focus-visible, :popover-open, input:checked, :active") ||
    [...element.querySelectorAll(".scroll")].some((box) => box.scrollLeft) ||
    (!selection.isCollapsed && selection.containsNode(element, true))
  );
}

async function keepFresh() {
  while (one("[data-live]") && "repeatable" in document.body.dataset) {
    await sleep(Number(one("[data-refresh-ms]")?.dataset.refreshMs ?? REFRESH_MS));
    if (document.hidden) continue;
    one("#stale").hidden = await refresh().then(() => true, () => false);
  }
}

// Shows the end of the log that the page names, and starts again when it names another.
let following = { url: null, abort: new AbortController() };

async function followLog() {
  const url = one("[data-log-url]")?.dataset.logUrl;
  if (!url || url === following.url || document.hidden) return;
  following.abort.abort();
  const mine = (following = { url, abort: new AbortController() });
  const box = one("#log");
  let text = "";
  const paint = () => {
    if (mine !== following) return;
    const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 40;
    box.textContent = text;
    if (atEnd) box.scrollTop = box.scrollHeight;
  };
  try {
    const reply = await fetch(url, { signal: mine.abort.signal });
    if (reply.redirected || !reply.ok) throw new Error(reply.statusText);
    const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
    let frame = requestAnimationFrame(paint);
    one("#log-failed").hidden = one("#log-cut").hidden = true;
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      text += part.value;
      if (text.length > LOG_CHARACTERS) one("#log-cut").hidden = false;
      text = text.slice(-LOG_CHARACTERS);
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(paint);
    }
    mine.ended = true;
  } catch {
    if (mine !== following) return;
    one("#log-failed").hidden = false;
    mine.url = null; // the next refresh tries again
  }
}

// A browser has only six connections to a host, so a tab in the background gives its own up.
function onVisibilityChange() {
  if (document.hidden && !following.ended) {
    following.abort.abort();
    following = { url: null, abort: new AbortController() };
  }
  followLog();
}

function previewWhileTyping() {
  const box = one("#preview");
  if (!box) return;
  const form = box.closest("form");
  let latest = 0;
  form.addEventListener("input", async (event) => {
    const names = box.dataset.fields.split(" ");
    if (!names.includes(event.target.name)) return;
    const mine = ++latest;
    await sleep(PREVIEW_DELAY_MS);
    if (mine !== latest) return;
    const query = new URLSearchParams([...new FormData(form)].filter(([name]) => names.includes(name)));
    const reply = await fetch(`${box.dataset.url}?${query}`);
    const html = await reply.text();
    if (mine === latest && reply.ok && !reply.redirected) box.innerHTML = html;
  });
}

function showTip(event) {
  const tip = one("#tip");
  const text = event.target.dataset?.tip;
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  const left = Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8);
  tip.style.left = `${Math.max(left, 8)}px`;
  tip.style.top = `${Math.max(event.clientY - tip.offsetHeight - 12, 8)}px`;
}

function onKey(event) {
  if (event.key === "Escape") one("details.team")?.removeAttribute("open");
  if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  if (one("#search")) one("#search").select();
  else location.assign("/jobs#search");
}

function onClick({ target }) {
  if (!target.closest("details.team")) one("details.team")?.removeAttribute("open");
  if (target.matches("input[readonly]")) target.select();
  if (target.matches("[data-select-all]")) {
    for (const box of all("input[name=run]:enabled")) box.checked = target.checked;
  }
  const example = target.closest("[data-schedule]");
  if (example) {
    one("[name=schedule]").value = example.dataset.schedule;
    one("[name=schedule]").dispatchEvent(new Event("input", { bubbles: true }));
  }
}

addEventListener("pointermove", showTip);
addEventListener("pointerdown", showTip);
addEventListener("scroll", showTip);
addEventListener("keydown", onKey);
addEventListener("click", onClick);
addEventListener("visibilitychange", onVisibilityChange);
one(".side nav")?.scrollTo(one(".side nav [aria-current]")?.offsetLeft - 120, 0);
reportZone();
previewWhileTyping();
followLog();
keepFresh();
