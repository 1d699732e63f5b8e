"""Work that is kept: a folder of cases with their status, and the autosave of every mask."""
