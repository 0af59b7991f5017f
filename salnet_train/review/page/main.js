// The user's actions, the keys and buttons that trigger them, and the page's initialization.

const STATUS_TIMEOUT_MS = 4000;
const RELOAD_DELAY_MS = 100;
let statusTimer;
let reloadTimer;
// After a key labels one photo, the next photo becomes current. A click does not scroll the page.
let isKeyboardActive = false;

// Each action changes the labels of a list of photos. The keys are the values of `data-action`.
const LABEL_ACTIONS = {
  confirm: (targetPhotos) => changeLabels(targetPhotos, getLabel),
  moveToRunnerUp: (targetPhotos) => changeLabels(targetPhotos, (photo) => photo.runnerUp),
  markUnknown: (targetPhotos) => changeLabels(targetPhotos, () => unknownLabel),
  reset: (targetPhotos) => changeLabels(targetPhotos, () => null),
  move: (targetPhotos) =>
    openClassPicker(targetPhotos, (label) => changeLabels(targetPhotos, () => label)),
};

// The keys are the values of `KeyboardEvent.key`, in lower case.
const KEY_HANDLERS = {
  arrowleft: () => goToPhoto(currentIndex - 1),
  arrowright: () => goToPhoto(currentIndex + 1),
  arrowup: () => goToPhoto(currentIndex - getColumnCount()),
  arrowdown: () => goToPhoto(currentIndex + getColumnCount()),
  c: () => LABEL_ACTIONS.confirm(getKeyTargets()),
  r: () => LABEL_ACTIONS.moveToRunnerUp(getKeyTargets()),
  m: () => LABEL_ACTIONS.move(getKeyTargets()),
  u: () => LABEL_ACTIONS.markUnknown(getKeyTargets()),
  delete: () => LABEL_ACTIONS.reset(getKeyTargets()),
  backspace: () => LABEL_ACTIONS.reset(getKeyTargets()),
  z: undoLastChange,
  x: () => toggleSelection(getCurrentPhoto(), false),
  a: selectPage,
  escape: clearSelection,
  enter: toggleViewer,
  s: () => getElement("show-saliency").click(),
};

/** Return the photos that a key acts on. In the viewer, only the enlarged photo is affected. */
function getKeyTargets() {
  const useSelection = selectedPhotos.size > 0 && !getElement("viewer").open;
  return useSelection ? [...selectedPhotos] : [getCurrentPhoto()];
}

function showStatus(message) {
  getElement("status").textContent = message;
  clearTimeout(statusTimer);
  statusTimer = setTimeout(() => getElement("status").replaceChildren(), STATUS_TIMEOUT_MS);
}

/** Update every element that depends on the assigned labels or on the selection. */
function renderState() {
  for (const [photo, card] of cardByPhoto) updateCardLabel(card, photo);
  const reviewedCount = photos.filter(isReviewed).length;
  getElement("save").textContent = `Save corrections (${reviewedCount.toLocaleString("en")})`;
  getElement("save").disabled = reviewedCount === 0;
  getElement("undo").disabled = undoStack.length === 0;
  renderFilters();
  renderSelection();
}

/** Assign `chooseLabel(photo)` to each of `targetPhotos`. Deselect the photos too. */
function changeLabels(targetPhotos, chooseLabel) {
  assignLabels(targetPhotos, chooseLabel);
  for (const photo of targetPhotos) selectedPhotos.delete(photo);
  renderState();
  if (targetPhotos.length === 1) {
    const [photo] = targetPhotos;
    showStatus(`${photo.path} is labelled ${getLabel(photo)}.`);
    goToPhoto(listedPhotos.indexOf(photo) + (isKeyboardActive ? 1 : 0));
  } else {
    showStatus(`Updated ${formatPhotoCount(targetPhotos.length)}.`);
    goToPhoto(currentIndex);
  }
}

function undoLastChange() {
  if (undoStack.length === 0) return;
  const changedPhotos = revertLastChange();
  renderState();
  if (listedPhotos.includes(changedPhotos[0])) goToPhoto(listedPhotos.indexOf(changedPhotos[0]));
  showStatus(`Undid the change to ${formatPhotoCount(changedPhotos.length)}.`);
}

function handleCardClick(event, photo) {
  setCurrentIndex(listedPhotos.indexOf(photo));
  const actionName = event.target.closest("[data-action]")?.dataset.action;
  if (event.target.matches(".selector input")) toggleSelection(photo, event.shiftKey);
  else if (actionName === "enlarge") toggleViewer();
  else if (actionName) LABEL_ACTIONS[actionName]([photo]);
}

/** Return whether the browser, a dialog or the focused control uses the key of `event`. */
function isKeyReserved(event) {
  const isUndo = event.key === "z";
  if (event.altKey || ((event.ctrlKey || event.metaKey) && !isUndo)) return true;
  if (getElement("class-picker").open || getElement("help").open) return true;
  if (event.key === "Escape") return getElement("viewer").open;
  if (event.key === "Enter") return event.target.matches("a, button, input");
  return event.key.startsWith("Arrow") && event.target.matches("[type=radio]");
}

function handleKeyDown(event) {
  const handler = KEY_HANDLERS[event.key.toLowerCase()];
  if (!handler || isKeyReserved(event) || listedPhotos.length === 0) return;
  event.preventDefault();
  isKeyboardActive = true;
  handler();
}

/** Load the labels that another tab has stored, once that tab has stored all of them. */
function scheduleReload() {
  clearTimeout(reloadTimer);
  reloadTimer = setTimeout(() => {
    loadAssignedLabels();
    renderState();
  }, RELOAD_DELAY_MS);
}

function initializePage() {
  const clickHandlers = {
    save: downloadCorrections,
    undo: undoLastChange,
    "show-help": () => getElement("help").showModal(),
    "group-by-label": applyFilters,
    "select-page": selectPage,
    "clear-selection": clearSelection,
    "previous-page": () => goToPhoto(getPageStart() - PAGE_SIZE),
    "next-page": () => goToPhoto(getPageStart() + PAGE_SIZE),
    "previous-photo": KEY_HANDLERS.arrowleft,
    "next-photo": KEY_HANDLERS.arrowright,
  };
  for (const [id, handler] of Object.entries(clickHandlers)) {
    getElement(id).addEventListener("click", handler);
  }
  for (const button of getElement("selection-bar").querySelectorAll("[data-action]")) {
    const action = LABEL_ACTIONS[button.dataset.action];
    button.addEventListener("click", () => action([...selectedPhotos]));
  }
  getElement("viewer").addEventListener("close", () => goToPhoto(currentIndex));
  document.addEventListener("keydown", handleKeyDown);
  document.addEventListener("pointerdown", () => (isKeyboardActive = false));
  window.addEventListener("storage", scheduleReload);
  loadAssignedLabels();
  applyFilters();
}

initializePage();
