// Keeps a page current. It polls the service's state version, and when that changes, it fetches the page again and
// replaces the content of the regions that are marked data-live.

const pollMilliseconds = 1000;
// The page is refreshed this often even if the version stays the same, because ages and waiting times keep changing.
const maxRefreshMilliseconds = 20_000;

const controls = (region) => [...region.querySelectorAll("a[href], button, input, summary, [tabindex]")];
const identity = (control) => `${control.tagName} ${control.getAttribute("href")} ${control.name} ${control.value} ${control.textContent}`;
// The HTML of each region, by ID, as the server last sent it. Scripts and the user may have changed the region since.
const serverHTML = new Map([...document.querySelectorAll("[data-live]")].map((region) => [region.id, region.innerHTML]));

// inUse reports whether replacing a region would discard what the user is typing or has selected.
function inUse(region) {
  const selection = getSelection();
  const typedIn = (input) => input.type !== "hidden" && (input === document.activeElement || input.value !== input.defaultValue);
  return [...region.querySelectorAll("input")].some(typedIn) || (!selection.isCollapsed && region.contains(selection.anchorNode));
}

// replace swaps in a region's new content. It keeps the focus, the scroll positions, and which details are open.
function replace(region, fresh) {
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  const position = controls(region).indexOf(focused);
  const statefulElements = () => [...region.querySelectorAll(".scroll, details")];
  const states = statefulElements().map(({ scrollTop, scrollLeft, open }) => ({ scrollTop, scrollLeft, open }));
  serverHTML.set(region.id, fresh.innerHTML);
  region.replaceChildren(...fresh.childNodes);
  statefulElements().forEach((element, i) => Object.assign(element, states[i]));
  if (focused) {
    const all = controls(region);
    const isSame = (control) => control && identity(control) === identity(focused);
    // If the focused control is gone, a link in the same position gets the focus. A button does not, because the user's
    // next key press could then make a change that they did not intend.
    const fallback = all[position]?.matches("a") ? all[position] : undefined;
    (isSame(all[position]) ? all[position] : (all.find(isSame) ?? fallback))?.focus({ preventScroll: true });
  }
  region.dispatchEvent(new Event("replaced"));
}

async function get(address) {
  const response = await fetch(address, { signal: AbortSignal.timeout(60_000) });
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

// refresh returns the version that the page shows afterwards. If a region was in use and could not be replaced, it
// returns "", so that the next poll tries again.
async function refresh() {
  const page = new DOMParser().parseFromString(await get(location.href), "text/html");
  let version = page.body.dataset.version;
  document.title = page.title;
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (!fresh || fresh.innerHTML === serverHTML.get(region.id)) continue;
    if (inUse(region)) version = "";
    else replace(region, fresh);
  }
  return version;
}

// The version is undefined on a page that must not be fetched again. Polls slow down if the service is slow to answer.
let shownVersion = document.body.dataset.version;
for (let refreshed = Date.now(), took = 0; shownVersion !== undefined && serverHTML.size > 0; ) {
  await new Promise((resolve) => setTimeout(resolve, Math.min(pollMilliseconds + 5 * took, maxRefreshMilliseconds)));
  if (document.hidden) continue;
  const began = Date.now();
  let offline = false;
  try {
    if ((await get("/version")) !== shownVersion || began - refreshed > maxRefreshMilliseconds) {
      shownVersion = (await refresh()) ?? "";
      refreshed = began;
    }
  } catch {
    offline = true;
  }
  document.getElementById("offline").hidden = !offline;
  took = Date.now() - began;
}
