"""Tokenizing, passage ranking and excerpts, for the wiki tool and the document index."""
