// What Streamlit leaves to the browser. This runs once for each tab.
if (!window.testyard) {
  // Streamlit follows the history without reloading, which an ordinary link would make it do.
  const visit = (address) => {
    history.pushState(null, "", address);
    dispatchEvent(new PopStateEvent("popstate"));
    document.querySelector(".stMain")?.scrollTo(0, 0);
  };

  // A sign-in provider sends people back to the front page, not to the link that they were given.
  window.testyard = (signedIn) => {
    const wanted = sessionStorage.getItem("wanted");
    sessionStorage.removeItem("wanted");
    if (!signedIn) sessionStorage.setItem("wanted", location.href);
    else if (wanted && wanted !== location.href && !location.search) visit(wanted);
  };

  const onClick = (event) => {
    // By the second half of a double click, another row's button may have moved under the pointer.
    if (event.detail > 1 && event.target.closest("[class*='st-key-act-'] button")) {
      event.stopPropagation();
      event.preventDefault();
    }
    // A codemap's place is opened from the diagram, or from a guide that cites it.
    const cited = event.target.closest(".st-key-diagram .node, a[href^='#place-']");
    if (cited) {
      event.preventDefault();
      const place = document.getElementById(cited.hash?.slice(1) ?? cited.id.replace("node-", "place-"));
      place?.querySelector("details")?.setAttribute("open", "");
      place?.scrollIntoView({ block: "start" });
    }
    const link = event.target.closest("a[data-inside]");
    if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
      event.preventDefault();
      visit(link.href);
    }
  };
  document.addEventListener("click", onClick, true);
}
