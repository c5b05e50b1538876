"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const stage = byId("stage");
const HINT = "Point at a box to see what became of it.";

function add(tag, attributes) {
  const element = document.createElementNS(stage.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return stage.appendChild(element);
}

const addBox = ([x1, y1, x2, y2], kind) =>
  add("rect", { x: x1, y: y1, width: x2 - x1, height: y2 - y1, class: kind });

function explanation(image, method, row) {
  const box = `Box ${row} (${`${image.labels[row]} ${image.scores[row]}`.trim()})`;
  const culprit = `box ${method.by[row]}, which overlaps it by ${method.overlap[row]}`;
  if (method.reason[row] === "removed") return `${box} was removed by ${culprit}.`;
  const fate = method.reason[row] === "kept" ? "kept" : `cut by ${method.reason[row]}`;
  if (method.by[row] < 0) return `${box} was ${fate} with the score ${method.score[row]}.`;
  return `${box} was lowered to ${method.score[row]}, most by ${culprit}, and ${fate}.`;
}

function draw() {
  const image = data.images[byId("image").selectedIndex];
  const method = image.methods[byId("method").selectedIndex];
  const cut = Number(byId("cut").value);
  const boxOf = (row) => method.moved[row] ?? image.boxes[row];
  const isKept = (row) => method.reason[row] === "kept" && method.score[row] >= cut;
  const area = (row) => (boxOf(row)[2] - boxOf(row)[0]) * (boxOf(row)[3] - boxOf(row)[1]);

  stage.replaceChildren();
  stage.setAttribute("viewBox", image.view.join(" "));
  if (image.picture) add("image", { href: image.picture, width: image.view[2], height: image.view[3] });
  if (byId("show-truth").checked) {
    image.objects.forEach((box, at) =>
      addBox(box, !image.counted[at] ? "ignored" : method.found[at] ? "found" : "missed"));
  }
  const rows = [...image.boxes.keys()]
    .filter((row) => isKept(row) || (byId("show-removed").checked && image.scores[row] >= cut))
    .sort((a, b) => area(b) - area(a)); // small boxes on top, so that each can be pointed at
  for (const row of rows) {
    const rect = addBox(boxOf(row), isKept(row) ? "kept" : "removed");
    rect.onpointerenter = () => {
      const culprit = boxOf(method.by[row]) && addBox(boxOf(method.by[row]), "culprit");
      rect.classList.add("pointed");
      byId("why").textContent = explanation(image, method, row);
      rect.onpointerleave = () => {
        culprit?.remove();
        rect.classList.remove("pointed");
        byId("why").textContent = HINT;
      };
    };
  }

  const missed = image.counted.filter((counts, at) => counts && !method.found[at]).length;
  const part = image.candidates > image.boxes.length ? ` (of the best ${image.boxes.length})` : "";
  byId("summary").textContent =
    `${rows.filter(isKept).length} kept${part} from ${image.candidates} candidates; ${missed} missed.`;
  byId("cut-value").textContent = cut.toFixed(2);
  byId("why").textContent = HINT;
}

for (const image of data.images) byId("image").add(new Option(`${image.name} (${image.disputed} in dispute)`));
for (const method of data.methods) byId("method").add(new Option(method));
const scores = data.images.flatMap((image) => image.scores);
const [low, high] = [Math.min(0, ...scores), Math.max(0, ...scores)];
Object.assign(byId("cut"), { min: low, max: high, value: low + 0.3 * (high - low) });
document.querySelector("form").oninput = draw;
draw();
