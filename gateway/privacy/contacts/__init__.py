"""The household's contacts: file import, merging and storage."""
