// The photos, and the labels that the user has assigned to them.
//
// A photo's `assignedLabel` is null until the user confirms or corrects the photo. Each assigned
// label is a separate item in localStorage, so two tabs do not overwrite each other's work.

const { photos, classNames, unknownLabel, exampleUrls, correctionsFileName } = JSON.parse(
  document.getElementById("page-data").textContent,
);
for (const photo of photos) photo.assignedLabel = null;

// Each element is one change: a Map from each changed photo to its previous `assignedLabel`.
const undoStack = [];

function getElement(id) {
  return document.getElementById(id);
}

function getLabel(photo) {
  return photo.assignedLabel ?? photo.predictedLabel;
}

function isReviewed(photo) {
  return photo.assignedLabel !== null;
}

/** Return the classifier's classes and the classes that the user has added, in sorted order. */
function listClassNames() {
  const names = new Set([...classNames, ...photos.map(getLabel)]);
  names.delete(unknownLabel);
  return [...names].sort(new Intl.Collator(undefined, { numeric: true }).compare);
}

function getStorageKey(photo) {
  return `salnet:${photo.id}`;
}

/** Call `operation` with localStorage. Show a warning if the storage is disabled or full. */
function accessStorage(operation) {
  try {
    operation(localStorage);
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
    getElement("storage-warning").hidden = false;
  }
}

/** Set the `assignedLabel` of every photo from localStorage, unless the storage has failed. */
function loadAssignedLabels() {
  if (!getElement("storage-warning").hidden) return;
  const knownClasses = new Set(classNames);
  accessStorage((storage) => {
    for (const photo of photos) {
      const item = JSON.parse(storage.getItem(getStorageKey(photo)));
      // If neither class exists, the item is from an unrelated classifier's gallery at this path.
      const applies = item && (knownClasses.has(item.label) || knownClasses.has(item.bestClass));
      photo.assignedLabel = applies ? item.label : null;
    }
  });
}

/** Apply and store `labelByPhoto`, a Map from each photo to its new `assignedLabel`. */
function storeAssignedLabels(labelByPhoto) {
  for (const [photo, label] of labelByPhoto) photo.assignedLabel = label;
  accessStorage((storage) => {
    for (const [photo, label] of labelByPhoto) {
      const key = getStorageKey(photo);
      if (label === null) storage.removeItem(key);
      else storage.setItem(key, JSON.stringify({ label, bestClass: photo.bestClass }));
    }
  });
}

/** Assign the label `chooseLabel(photo)` to each of `targetPhotos`, as one undoable change. */
function assignLabels(targetPhotos, chooseLabel) {
  undoStack.push(new Map(targetPhotos.map((photo) => [photo, photo.assignedLabel])));
  storeAssignedLabels(new Map(targetPhotos.map((photo) => [photo, chooseLabel(photo)])));
}

/** Revert the last change, and return the photos that the change affected. */
function revertLastChange() {
  const previousLabels = undoStack.pop();
  storeAssignedLabels(previousLabels);
  return [...previousLabels.keys()];
}
