// Whoever leaves the inbox by a link comes back to the same place in it.
if (!window.testyardReturns) {
  window.testyardReturns = true;
  const LIST = ".st-key-rows-clusters";
  const here = () => `${location.pathname}?${new URLSearchParams(location.search)}`;
  const main = () => document.querySelector(".stMain");
  let left = null;

  // On the window, so as to come before the link's own handler, which scrolls to the top.
  const onClick = ({ target }) => {
    if (target.closest("a") && document.querySelector(LIST)) left = { address: here(), top: main().scrollTop };
  };
  addEventListener("click", onClick, true);

  setInterval(() => {
    if (!left) return;
    if (!document.querySelector(LIST)) left.away = true;
    else if (left.away && document.querySelector(`[data-test-script-state=notRunning] ${LIST}`)) {
      if (left.address === here()) main().scrollTo(0, left.top);
      left = null;
    }
  }, 100);
}
