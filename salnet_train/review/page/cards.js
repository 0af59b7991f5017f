// A card shows one photo with its label, its nearest example and its buttons.

function createElement(tagName, properties) {
  return Object.assign(document.createElement(tagName), properties);
}

function formatPercentage(probability) {
  return `${Math.round(100 * probability)}%`;
}

function formatPhotoCount(count) {
  return count === 1 ? "1 photo" : `${count.toLocaleString("en")} photos`;
}

/** Load `url` into the element `image`, or remove the element if there is no `url`. */
function setOptionalImage(image, url) {
  if (url) image.src = url;
  else image.remove();
}

function getBadgeText(photo) {
  if (!isReviewed(photo)) return photo.isAmbiguous ? "Ambiguous" : "";
  return photo.assignedLabel === photo.predictedLabel ? "Confirmed" : "Corrected";
}

/** Return a new card for `photo`. */
function createCard(photo) {
  const card = getElement("card-template").content.firstElementChild.cloneNode(true);
  const exampleUrl = exampleUrls[photo.nearestExample];
  card.querySelector(".photo").src = photo.thumbnailUrl;
  setOptionalImage(card.querySelector(".saliency"), photo.saliencyUrl);
  setOptionalImage(card.querySelector(".example img"), exampleUrl);
  card.querySelector(".frame").ariaLabel = `Enlarge ${photo.path}`;
  card.querySelector(".selector input").ariaLabel = `Select ${photo.path}`;
  card.querySelector(".original").href = photo.originalUrl;
  card.querySelector(".original").textContent = photo.path;
  card.querySelector(".example-name").textContent = photo.nearestExample;
  card.querySelector(".runner-up").textContent =
    `Move to ${photo.runnerUp} (${formatPercentage(photo.runnerUpScore)})`;
  updateCardLabel(card, photo);
  return card;
}

/** Show the current label of `photo` on `card`. */
function updateCardLabel(card, photo) {
  const label = getLabel(photo);
  card.ariaLabel = `${label}: ${photo.path}`;
  card.classList.toggle("reviewed", isReviewed(photo));
  card.querySelector(".label").textContent = label;
  card.querySelector(".badge").textContent = getBadgeText(photo);
  card.querySelector(".score").textContent =
    label === photo.predictedLabel ? formatPercentage(photo.score) : "";
}
