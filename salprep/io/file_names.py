"""Classification and normalization of file names. No function here accesses the file system."""

import re
import unicodedata

# The most common suffixes come first, because every file name is compared with them in order.
IMAGE_SUFFIXES = (
    ".jpg", ".jpeg", ".png", ".heic", ".webp", ".tif", ".tiff", ".bmp", ".avif", ".gif",
    ".jfi", ".jfif", ".jif", ".jpe", ".mpo", ".insp",  # JPEG
    ".heif", ".hif",  # HEIF
    ".j2k", ".jp2", ".jpf", ".jpx",  # JPEG 2000
    ".pbm", ".pgm", ".pnm", ".ppm",  # Netpbm
)  # fmt: skip

# The lower-case names of the thumbnail caches, recycle bins, snapshots and metadata that other
# software adds to a user's directories. Names that start with a dot need no entry.
_SYSTEM_NAMES = frozenset((
    "@eadir", "@sharebin", "@tmp", "#recycle", "#snapshot",  # Synology
    "@__thumb", "@recently-snapshot", "@recycle", "@transcode",  # QNAP
    "~snapshot", "~snapshots", "_vti_cnf", "dfsrprivate",  # other file servers
    "$recycle.bin", "desktop.ini", "ehthumbs.db", "found.000", "system volume information",
    "thumbs.db",  # Windows
    "__macosx", "icon\r", "network trash folder", "temporary items",
    "thevolumesettingsfolder",  # macOS
    "lost+found", "__pycache__",
))  # fmt: skip
# Syncthing, Dropbox and Nextcloud add this text to the name of a file's conflicting version.
_SYNC_CONFLICT_PATTERN = re.compile(r"\.sync-conflict-\d{8}|conflicted copy \d{4}-")


def is_ignored_file(name: str) -> bool:
    """Return whether the file or directory `name` is hidden, or was added by other software.

    File servers, sync tools and operating systems add thumbnails, deleted files and old versions,
    which would otherwise be listed as images or as classes.
    """
    if name.startswith((".", "~$")) or name.lower() in _SYSTEM_NAMES:
        return True
    # The substring test is much faster than the regular expression.
    return "conflict" in name and _SYNC_CONFLICT_PATTERN.search(name) is not None


def normalize_nfc(name: str) -> str:
    """Return `name` in Unicode NFC form, so that names compare and sort equally on every system.

    macOS stores accented characters in file names in decomposed form.
    """
    return unicodedata.normalize("NFC", name)


def has_image_suffix(name: str) -> bool:
    """Return whether `name` ends with one of IMAGE_SUFFIXES, in any letter case."""
    return name.lower().endswith(IMAGE_SUFFIXES)


def get_stem(relative_path: str) -> str:
    """Return `relative_path` in NFC form and without the suffix: "a/b.png" gives "a/b"."""
    return normalize_nfc(relative_path.rpartition(".")[0])
