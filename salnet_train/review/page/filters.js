// The filters by status and by label, with the number of photos that each filter would show.

const STATUS_PREDICATES = {
  "All photos": () => true,
  "Not reviewed": (photo) => !isReviewed(photo),
  Ambiguous: (photo) => photo.isAmbiguous,
  Reviewed: isReviewed,
};

// If `label` is null, photos with any label are shown.
const activeFilters = { status: "All photos", label: null };

function matchesStatusFilter(photo) {
  return STATUS_PREDICATES[activeFilters.status](photo);
}

function matchesLabelFilter(photo) {
  return activeFilters.label === null || getLabel(photo) === activeFilters.label;
}

/** Return the photos that match both filters, lowest score first. */
function filterPhotos() {
  return photos.filter(matchesStatusFilter).filter(matchesLabelFilter);
}

/** Return a Map from every label, in display order, to those of `photoList` that have the label. */
function groupByLabel(photoList) {
  const groups = new Map([unknownLabel, ...listClassNames()].map((label) => [label, []]));
  for (const photo of photoList) groups.get(getLabel(photo)).push(photo);
  return groups;
}

/** Return a radio button that sets `activeFilters[filterName]` to `value`. */
function createFilterOption(filterName, value, photoCount) {
  const checked = activeFilters[filterName] === value;
  const input = createElement("input", { type: "radio", name: filterName, checked });
  input.addEventListener("change", () => {
    activeFilters[filterName] = value;
    applyFilters();
  });
  const option = createElement("label");
  option.append(
    input,
    createElement("span", { textContent: value ?? "All labels" }),
    createElement("span", { className: "count", textContent: photoCount.toLocaleString("en") }),
  );
  return option;
}

/** Replace the radio buttons in `container` with `options`, without losing the keyboard focus. */
function replaceFilterOptions(container, options) {
  const hadFocus = container.contains(document.activeElement);
  container.replaceChildren(...options);
  if (hadFocus) container.querySelector(":checked")?.focus();
}

function renderFilters() {
  const photosWithLabel = photos.filter(matchesLabelFilter);
  const statusOptions = Object.entries(STATUS_PREDICATES).map(([status, predicate]) =>
    createFilterOption("status", status, photosWithLabel.filter(predicate).length),
  );
  replaceFilterOptions(getElement("status-filters"), statusOptions);

  const photosWithStatus = photos.filter(matchesStatusFilter);
  const labelOptions = [...groupByLabel(photosWithStatus)].map(([label, group]) =>
    createFilterOption("label", label, group.length),
  );
  labelOptions.unshift(createFilterOption("label", null, photosWithStatus.length));
  replaceFilterOptions(getElement("label-filters"), labelOptions);
}
