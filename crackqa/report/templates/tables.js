// Says so where a table has columns out of sight.
const main = document.querySelector("main.crackqa");
main.classList.add("has-script");
const widths = new ResizeObserver((changes) => {
  for (const { target } of changes) {
    target.dataset.more = target.scrollWidth > target.clientWidth + 1 ? main.dataset.more : "";
  }
});
main.querySelectorAll(".wide").forEach((one) => widths.observe(one));

// pytest-html's filters, further down, come without labels.
addEventListener("DOMContentLoaded", () => {
  for (const box of document.querySelectorAll("input.filter")) box.ariaLabel = box.dataset.testResult;
});
