"""Work that is kept on disk: a study's protocol, its cases by content, and the record beside every mask."""
