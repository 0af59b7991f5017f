// The viewer, which enlarges the current photo, and the class picker.

/** Show the current photo in the viewer. The original replaces the thumbnail once it has loaded. */
function renderViewer() {
  const photo = getCurrentPhoto();
  const card = createCard(photo);
  // The thumbnail stays if the original is missing, or the browser cannot decode its format.
  const original = createElement("img", { className: "photo", alt: "", src: photo.originalUrl });
  original.addEventListener("load", () => card.querySelector(".photo").replaceWith(original));
  card.querySelector(".frame").ariaLabel = "Close the enlarged photo";
  card.addEventListener("click", (event) => handleCardClick(event, photo));
  getElement("viewer-card").replaceChildren(card);
  card.focus();
}

function toggleViewer() {
  const viewer = getElement("viewer");
  if (viewer.open) {
    viewer.close();
  } else {
    viewer.showModal();
    renderViewer();
  }
}

/** Return `name` in lower case and Unicode NFC form, with one space between words. */
function normalizeSpelling(name) {
  return name.normalize().toLowerCase().replace(/(?<=\S)[\s_-]+(?=\S)/g, " ");
}

/** Return the label and the button text of each option that the picker offers for `query`. */
function listClassOptions(query) {
  const spelling = normalizeSpelling(query);
  const options = [...listClassNames(), unknownLabel]
    .filter((label) => normalizeSpelling(label).includes(spelling))
    .map((label) => ({ label, text: label }));
  const exactOptions = options.filter(({ label }) => normalizeSpelling(label) === spelling);
  if (query && exactOptions.length === 0) {
    options.push({ label: query, text: `New class: ${query}` });
  }
  return [...new Set([...exactOptions, ...options])];
}

/** Let the user choose a label for `targetPhotos`, and then call `onChoice` with the label. */
function openClassPicker(targetPhotos, onChoice) {
  const dialog = getElement("class-picker");
  const input = getElement("class-query");

  function createOptionButton({ label, text }) {
    const button = createElement("button", { textContent: text });
    button.addEventListener("click", () => {
      dialog.close();
      onChoice(label);
    });
    return button;
  }

  function renderOptions() {
    const query = input.value.normalize().replace(/[\s\p{Cc}]+/gu, " ").trim();
    getElement("class-options").replaceChildren(...listClassOptions(query).map(createOptionButton));
  }

  getElement("class-picker-title").textContent = `Move ${formatPhotoCount(targetPhotos.length)}`;
  input.value = "";
  input.oninput = renderOptions;
  renderOptions();
  dialog.showModal();
}

// Enter in the picker's text field chooses the first option.
getElement("class-form").addEventListener("submit", (event) => {
  event.preventDefault();
  if (getElement("class-query").value.trim()) getElement("class-options").firstChild.click();
});
