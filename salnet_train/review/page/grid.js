// The grid of cards. Only the page that contains the current photo is rendered.

const PAGE_SIZE = 60;

// The list changes only with the filters, so a card stays where it is when its label changes.
let listedPhotos = [];
// This maps a photo to the heading of its group. It is empty unless the photos are grouped.
let headingByPhoto = new Map();
let currentIndex = 0; // This is an index into `listedPhotos`.
let cardByPhoto = new Map();
const selectedPhotos = new Set();

function getCurrentPhoto() {
  return listedPhotos[currentIndex];
}

/** Return the index in `listedPhotos` of the first photo on the current page. */
function getPageStart() {
  return currentIndex - (currentIndex % PAGE_SIZE);
}

/** List the photos that match the filters, and show the first page. */
function applyFilters() {
  listedPhotos = filterPhotos();
  headingByPhoto = new Map();
  if (getElement("group-by-label").checked) {
    const groups = groupByLabel(listedPhotos);
    listedPhotos = [...groups.values()].flat();
    for (const [label, group] of groups) {
      const heading = `${label} (${formatPhotoCount(group.length)})`;
      for (const photo of group) headingByPhoto.set(photo, heading);
    }
  }
  currentIndex = 0;
  selectedPhotos.clear();
  renderPage();
  renderState();
}

/** Replace the grid's cards with those of the current page, and scroll to the top. */
function renderPage() {
  const start = getPageStart();
  const end = Math.min(start + PAGE_SIZE, listedPhotos.length);
  cardByPhoto = new Map(listedPhotos.slice(start, end).map((photo) => [photo, createCard(photo)]));
  const elements = [];
  let previousHeading;
  for (const [photo, card] of cardByPhoto) {
    const heading = headingByPhoto.get(photo);
    if (heading !== previousHeading) elements.push(createElement("h2", { textContent: heading }));
    previousHeading = heading;
    card.addEventListener("focusin", () => setCurrentIndex(listedPhotos.indexOf(photo)));
    card.addEventListener("click", (event) => handleCardClick(event, photo));
    elements.push(card);
  }
  getElement("grid").replaceChildren(...elements);
  getElement("previous-page").disabled = start === 0;
  getElement("next-page").disabled = end === listedPhotos.length;
  getElement("page-range").textContent = listedPhotos.length
    ? `${start + 1}–${end} of ${formatPhotoCount(listedPhotos.length)}`
    : "No photo matches the filters.";
  window.scrollTo(0, 0);
}

/** Mark the current card and the selected cards. Only the current card is in the tab order. */
function renderSelection() {
  for (const [photo, card] of cardByPhoto) {
    const isCurrent = photo === getCurrentPhoto();
    card.classList.toggle("current", isCurrent);
    card.querySelector(".selector input").checked = selectedPhotos.has(photo);
    for (const control of card.querySelectorAll("a, button, input")) {
      control.tabIndex = isCurrent ? 0 : -1;
    }
  }
  getElement("selection-bar").hidden = selectedPhotos.size === 0;
  getElement("selection-count").textContent = `${selectedPhotos.size} selected`;
}

/** Make the photo at `index` of `listedPhotos` current. `index` is clamped to the list. */
function setCurrentIndex(index) {
  currentIndex = Math.max(0, Math.min(index, listedPhotos.length - 1));
  if (!cardByPhoto.has(getCurrentPhoto())) renderPage();
  renderSelection();
}

/** Make the photo at `index` of `listedPhotos` current, and move the keyboard focus to it. */
function goToPhoto(index) {
  setCurrentIndex(index);
  if (getElement("viewer").open) renderViewer();
  else cardByPhoto.get(getCurrentPhoto())?.focus();
}

function getColumnCount() {
  return getComputedStyle(getElement("grid")).gridTemplateColumns.split(" ").length;
}

/** Select or deselect `photo`. With `selectRange`, select all from the last selected photo. */
function toggleSelection(photo, selectRange) {
  const lastSelectedPhoto = [...selectedPhotos].at(-1);
  if (selectRange && lastSelectedPhoto) {
    const indices = [listedPhotos.indexOf(lastSelectedPhoto), listedPhotos.indexOf(photo)];
    selectPhotos(listedPhotos.slice(Math.min(...indices), Math.max(...indices) + 1));
  } else {
    if (selectedPhotos.has(photo)) selectedPhotos.delete(photo);
    else selectedPhotos.add(photo);
    renderSelection();
  }
}

function selectPhotos(photoList) {
  for (const photo of photoList) selectedPhotos.add(photo);
  renderSelection();
}

function selectPage() {
  selectPhotos(cardByPhoto.keys());
}

function clearSelection() {
  selectedPhotos.clear();
  renderSelection();
}
