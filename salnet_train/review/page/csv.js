// The corrections file, which `salnet update --corrections` reads.

// A spreadsheet converts a number or a date, and evaluates a formula, unless the value starts with
// a single quote. label_matching.py and salprep/io/csv_writer.py remove the quote again.
const NUMBER_OR_DATE_PATTERN = /^[-+.]?\d[\d.,:/%eE+-]*$/;
const FORMULA_PATTERN = /^'*\s*(?!([-+]?\d+(\.\d+)?( |$))+$)[=+@-]/;
const BYTE_ORDER_MARK = "\ufeff"; // Without it, Excel does not decode the file as UTF-8.

function formatCsvValue(value) {
  const needsPrefix = NUMBER_OR_DATE_PATTERN.test(value) || FORMULA_PATTERN.test(value);
  const text = needsPrefix ? `'${value}` : value;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Download the absolute path and the label of every reviewed photo as a CSV file. */
function downloadCorrections() {
  const rows = photos.filter(isReviewed).map((photo) => [photo.csvPath, photo.assignedLabel]);
  const lines = [["path", "label"], ...rows].map((row) => `${row.map(formatCsvValue).join(",")}\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, ...lines], { type: "text/csv" }));
  link.download = correctionsFileName;
  link.click();
}
