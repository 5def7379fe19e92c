// The view's state lives after the "#" of the address, so that a reload, a link, Back and Forward all keep it.

const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// An empty value is the default, and is left out. `amend` changes the latest step of the history in place.
function go(changes, { amend = false } = {}) {
  const state = Object.entries({ ...address(), ...changes }).filter(([, value]) => value);
  const hash = `#${new URLSearchParams(state)}`;
  if (hash !== (location.hash || "#")) history[amend ? "replaceState" : "pushState"](null, "", hash);
  draw();
}

// A table's order is written as its column's title, after a "-" if it descends.
const orderOf = (text) => ({ by: text?.replace(/^-/, ""), sign: text?.startsWith("-") ? -1 : 1 });
const orderText = ({ by, sign }) => (sign < 0 ? `-${by}` : by);
