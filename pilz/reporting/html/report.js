const { start, texts, markers } = JSON.parse(document.getElementById("data").textContent);
const slider = document.getElementById("slider");
if (slider) {
  const show = () => {
    const at = slider.valueAsNumber;
    for (const cell of document.querySelectorAll(".panel dd")) cell.textContent = texts[at][cell.id];
    slider.setAttribute("aria-valuetext", `${texts[at].volume} rows`);
    for (const [id, places] of Object.entries(markers)) {
      document.querySelector(`#${id} .marker`).setAttribute("transform", `translate(${places[at]})`);
    }
  };
  slider.addEventListener("input", show);
  document.getElementById("reset").addEventListener("click", () => {
    slider.value = start;
    show();
  });
  // After Back, a browser may restore the thumb without any input event.
  addEventListener("pageshow", show);
  show();
}
addEventListener("beforeprint", () => {
  for (const list of document.querySelectorAll("details")) list.open = true;
});
document.body.dataset.ready = "yes";
