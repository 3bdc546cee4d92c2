// Keeps a page current: when the service's version changes, it asks for the page
// again and replaces the parts that are marked data-live.

const pollMilliseconds = 1000;
// Ages and waits change though nothing happens.
const longestRest = 20_000;

const controls = (region) => [...region.querySelectorAll("a[href], button, input, summary, [tabindex]")];
const identity = (control) => `${control.tagName} ${control.getAttribute("href")} ${control.name} ${control.textContent}`;
// Each region as the server last sent it, before scripts or people changed it.
const sent = new Map([...document.querySelectorAll("[data-live]")].map((region) => [region.id, region.innerHTML]));

function inUse(region) {
  const selection = getSelection();
  const typedIn = (input) => input.type !== "hidden" && (input === document.activeElement || input.value !== input.defaultValue);
  return [...region.querySelectorAll("input")].some(typedIn) || (!selection.isCollapsed && region.contains(selection.anchorNode));
}

// replace keeps the focus, what is scrolled and what is open.
function replace(region, fresh) {
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  const place = controls(region).indexOf(focused);
  const movable = () => [...region.querySelectorAll(".scroll, details")];
  const states = movable().map(({ scrollTop, scrollLeft, open }) => ({ scrollTop, scrollLeft, open }));
  sent.set(region.id, fresh.innerHTML);
  region.replaceChildren(...fresh.childNodes);
  movable().forEach((element, i) => Object.assign(element, states[i]));
  if (focused) {
    const all = controls(region);
    const isSame = (control) => control && identity(control) === identity(focused);
    // A button that has taken another's place must not get the next key.
    const fallback = all[place]?.matches("a") ? all[place] : undefined;
    (isSame(all[place]) ? all[place] : (all.find(isSame) ?? fallback))?.focus({ preventScroll: true });
  }
  region.dispatchEvent(new Event("replaced"));
}

async function get(address) {
  const response = await fetch(address, { signal: AbortSignal.timeout(60_000) });
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

// refresh returns the version that the page now shows, or "" if a part had to wait.
async function refresh() {
  const page = new DOMParser().parseFromString(await get(location.href), "text/html");
  let version = page.body.dataset.version;
  document.title = page.title;
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (!fresh || fresh.innerHTML === sent.get(region.id)) continue;
    if (inUse(region)) version = "";
    else replace(region, fresh);
  }
  return version;
}

let shown = document.body.dataset.version;
for (let refreshed = Date.now(), took = 0; shown !== undefined && sent.size > 0; ) {
  await new Promise((resolve) => setTimeout(resolve, Math.min(pollMilliseconds + 5 * took, longestRest)));
  if (document.hidden) continue;
  const began = Date.now();
  let offline = false;
  try {
    if ((await get("/version")) !== shown || began - refreshed > longestRest) {
      shown = (await refresh()) ?? "";
      refreshed = began;
    }
  } catch {
    offline = true;
  }
  document.getElementById("offline").hidden = !offline;
  took = Date.now() - began;
}
